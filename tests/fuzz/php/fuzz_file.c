/* Has the recogniser of PHP look at the input as an ELF file. */
#include "bpf/runtimes/php/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader php_reader;

static void check(const struct runtime_facts *facts)
{
	struct php_facts php;

	memcpy(&php, facts->data, sizeof(php));
	if (!facts->range_count || facts->supported != (php.layout.version >= 802) ||
	    (facts->own_code_role && !(facts->supported && php.dispatch)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&php_reader, data, size, check);
}
