/* Has BEAM's frames named from the input's records. */
#include "tests/fuzz/records.h"

extern const struct runtime_reader beam_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_records(&beam_reader, data, size);
}
