/* Has the recogniser of Ruby look at the input as an ELF file. */
#include "bpf/runtimes/ruby/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader ruby_reader;

static void check(const struct runtime_info *info)
{
	struct ruby_info ruby;

	memcpy(&ruby, info->data, sizeof(ruby));
	if (info->supported != (info->default_role == RUBY_ROLE_LIBRARY) ||
	    (info->supported && (!ruby.layout.frame_size || !ruby.exec_size || !ruby.names)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&ruby_reader, data, size, check);
}
