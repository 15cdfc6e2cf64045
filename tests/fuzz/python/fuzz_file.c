/* Has the recogniser of CPython look at the input as an ELF file. */
#include "bpf/runtimes/python/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader python_reader;

static void check(const struct runtime_info *info)
{
	struct python_info python;

	memcpy(&python, info->data, sizeof(python));
	if (info->supported != (python.layout.minor >= 8) ||
	    info->supported != (info->range_count || info->default_role))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&python_reader, data, size, check);
}
