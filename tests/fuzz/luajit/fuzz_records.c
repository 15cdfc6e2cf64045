/* Has LuaJIT's frames named from the input's records. */
#include "tests/fuzz/records.h"

extern const struct runtime_reader luajit_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_records(&luajit_reader, data, size);
}
