/* Has the recogniser of HotSpot look at the input as an ELF file. */
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader hotspot_reader;

static void check(const struct runtime_info *info)
{
	if (info->supported != !!info->jit_code_role ||
	    info->version[strspn(info->version, "0123456789._")])
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&hotspot_reader, data, size, check);
}
