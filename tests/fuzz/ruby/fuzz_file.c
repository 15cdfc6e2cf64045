/* Has the recogniser of Ruby look at the input as an ELF file. */
#include "bpf/runtimes/ruby/layout.h"
#include "daemon/runtimes/reader.h"

extern const struct runtime_reader ruby_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer bytes = {0};
	CLEANUP(elf_file_close) struct elf_file elf = {0};
	struct runtime_facts facts = {0};
	struct ruby_facts ruby;

	if (buffer_append(&bytes, data, size) < 0 || elf_file_open_memory(&bytes, &elf) < 0 ||
	    !ruby_reader.recognize(&elf, &facts))
		return 0;
	memcpy(&ruby, facts.data, sizeof(ruby));
	if (strnlen(facts.version, sizeof(facts.version)) == sizeof(facts.version) ||
	    facts.supported != (facts.default_role != RUNTIME_ROLE_UNSUPPORTED) ||
	    (facts.supported && (!ruby.layout.frame_size || !ruby.exec_size || !ruby.names)))
		abort();
	return 0;
}
