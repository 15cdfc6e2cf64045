/* Has the recogniser of PHP look at the input as an ELF file. */
#include "bpf/runtimes/php/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader php_reader;

static void check(const struct runtime_info *info)
{
	struct php_info php;

	memcpy(&php, info->data, sizeof(php));
	if (info->supported != !!info->range_count ||
	    info->supported != (php.layout.version >= 802) ||
	    (info->jit_code_role && !(info->supported && php.dispatch)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&php_reader, data, size, check);
}
