/* Has the recogniser of BEAM look at the input as an ELF file. */
#include "bpf/runtimes/beam/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader beam_reader;

static void check(const struct runtime_info *info)
{
	struct beam_info beam;

	memcpy(&beam, info->data, sizeof(beam));
	if (info->supported != (info->jit_code_role == BEAM_ROLE_GENERATED) ||
	    info->supported != info->range_count ||
	    (info->supported && beam.header_lines >= beam.header_functions))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&beam_reader, data, size, check);
}
