/* Has the recogniser of CPython look at the input as an ELF file. */
#include "bpf/runtimes/python/layout.h"
#include "daemon/runtimes/reader.h"

extern const struct runtime_reader python_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	struct runtime_facts facts = {0};
	struct python_facts python;

	if (buffer_append(&contents, data, size) < 0 ||
	    elf_file_open_memory(&contents, &file) < 0 || !python_reader.recognize(&file, &facts))
		return 0;
	memcpy(&python, facts.data, sizeof(python));
	if (!facts.range_count || facts.range_count > RUNTIME_MAX_RANGES ||
	    !memchr(facts.version, '\0', sizeof(facts.version)) ||
	    facts.supported != (python.layout.minor >= 8))
		abort();
	return 0;
}
