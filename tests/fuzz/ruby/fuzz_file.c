/* Has the recogniser of Ruby look at the input as an ELF file. */
#include "bpf/runtimes/ruby/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader ruby_reader;

static void check(const struct runtime_facts *facts)
{
	struct ruby_facts ruby;

	memcpy(&ruby, facts->data, sizeof(ruby));
	if (facts->supported != (facts->default_role != RUNTIME_ROLE_UNSUPPORTED) ||
	    (facts->supported && (!ruby.layout.frame_size || !ruby.exec_size || !ruby.names)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&ruby_reader, data, size, check);
}
