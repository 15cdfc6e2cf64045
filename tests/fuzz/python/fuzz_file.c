/* Has the recogniser of CPython look at the input as an ELF file. */
#include "bpf/runtimes/python/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader python_reader;

static void check(const struct runtime_facts *facts)
{
	struct python_facts python;

	memcpy(&python, facts->data, sizeof(python));
	if (!facts->range_count || facts->supported != (python.layout.minor >= 8))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&python_reader, data, size, check);
}
