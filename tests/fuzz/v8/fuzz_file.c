/* Has V8's reader recognise the input as an ELF file, and name the builtins in it. */
#include "bpf/runtimes/v8/layout.h"
#include "daemon/worker/runtimes/reader.h"

extern const struct runtime_reader v8_reader;

static void name_builtins(const struct elf_file *file, struct runtime_range range)
{
	struct reader_name name;
	uint64_t bytes;
	void *names;

	if (v8_reader.open_names(file, &names, &bytes) < 0)
		return;
	for (uint64_t at = 0; at < 256; at += 16) {
		if (v8_reader.find_name(names, range.start + at, true, &name) &&
		    strlen(name.result.symbols[0].function) >= SYMBOLIZER_MAX_NAME)
			abort();
	}
	v8_reader.close_names(names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	struct runtime_info info = {0};
	struct v8_info v8;

	if (buffer_append(&contents, data, size) < 0 || elf_file_open_memory(&contents, &file) < 0)
		return 0;
	if (!v8_reader.recognize(&file, &info))
		v8_reader.find_version(&file, &info);
	memcpy(&v8, info.data, sizeof(v8));
	if (info.range_count > 1 || !memchr(info.version, '\0', sizeof(info.version)) ||
	    info.supported != (info.jit_code_role != 0) ||
	    v8.opcode_count > sizeof(v8.operand_counts))
		abort();
	name_builtins(&file, info.ranges[0]);
	return 0;
}
