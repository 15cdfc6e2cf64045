/* Has the recogniser of LuaJIT look at the input as an ELF file, and make its unwind rules. */
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader luajit_reader;

static void check(const struct runtime_info *info)
{
	if (info->range_count != info->supported || !info->jit_code_role)
		abort();
}

static void list_rows(const uint8_t *data, size_t size)
{
	CLEANUP(cfi_overlay_release) struct cfi_overlay rows = {0};
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};

	if (buffer_append(&contents, data, size) < 0 || elf_file_open_memory(&contents, &file) < 0)
		return;
	if (luajit_reader.list_rows(&file, &rows) == -ENOEXEC && rows.count)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	list_rows(data, size);
	return fuzz_recognize(&luajit_reader, data, size, check);
}
