/* Has the recogniser of Perl look at the input as an ELF file. */
#include "bpf/runtimes/perl/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader perl_reader;

/* Only a supported file has facts for the collector, and code at which the step is called. */
static void check(const struct runtime_facts *facts)
{
	struct perl_facts perl;

	memcpy(&perl, facts->data, sizeof(perl));
	if (facts->supported != !!perl.layout.version || perl.indirect >> PERL_VARIABLES)
		abort();
	for (uint32_t i = 0; i < facts->range_count; i++) {
		if (facts->supported == (facts->ranges[i].role == RUNTIME_ROLE_UNSUPPORTED))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&perl_reader, data, size, check);
}
