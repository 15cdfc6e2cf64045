/* Has the recogniser of PHP look at the input as an ELF file. */
#include "bpf/runtimes/php/layout.h"
#include "daemon/runtimes/reader.h"

extern const struct runtime_reader php_reader;

static void check(const struct runtime_facts *facts)
{
	struct php_facts php;

	memcpy(&php, facts->data, sizeof(php));
	if (facts->range_count - 1 >= RUNTIME_MAX_RANGES ||
	    strnlen(facts->version, sizeof(facts->version)) == sizeof(facts->version) ||
	    facts->supported != (php.layout.version >= 802) ||
	    (facts->own_code_role && !(facts->supported && php.dispatch)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	struct runtime_facts facts = {0};

	if (buffer_append(&contents, data, size) == 0 &&
	    elf_file_open_memory(&contents, &file) == 0 && php_reader.recognize(&file, &facts))
		check(&facts);
	return 0;
}
