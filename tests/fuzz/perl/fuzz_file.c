/* Has the recogniser of Perl look at the input as an ELF file. */
#include "bpf/runtimes/perl/layout.h"
#include "daemon/runtimes/reader.h"

extern const struct runtime_reader perl_reader;

/* Only a supported file has facts for the collector, and code at which the step is called. */
static void check(const struct runtime_facts *facts)
{
	struct perl_facts perl;

	memcpy(&perl, facts->data, sizeof(perl));
	if (facts->range_count > RUNTIME_MAX_RANGES || facts->supported != !!perl.layout.version ||
	    perl.indirect >> PERL_VARIABLES || !memchr(facts->version, 0, sizeof(facts->version)))
		abort();
	for (uint32_t i = 0; i < facts->range_count; i++) {
		if (facts->supported == (facts->ranges[i].role == RUNTIME_ROLE_UNSUPPORTED))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	struct runtime_facts facts = {0};

	if (buffer_append(&contents, data, size) == 0 &&
	    elf_file_open_memory(&contents, &file) == 0 && perl_reader.recognize(&file, &facts))
		check(&facts);
	return 0;
}
