/* Has PHP's frames named from the input's records. */
#include "tests/fuzz/records.h"

extern const struct runtime_reader php_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_records(&php_reader, data, size);
}
