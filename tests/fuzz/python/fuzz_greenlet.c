/* Has the input, as an ELF file, searched for the places at which greenlet needs its own rules. */
#include "daemon/worker/runtimes/python/greenlet.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer contents = {0};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	CLEANUP(cfi_overlay_release) struct cfi_overlay overlay = {0};

	if (buffer_append(&contents, data, size) < 0 || elf_file_open_memory(&contents, &file) < 0)
		return 0;
	/* The next runtime is asked after that answer, with the same overlay. */
	if (greenlet_list_rows(&file, &overlay) == -ENOEXEC && overlay.count)
		abort();
	for (size_t i = 0; i < overlay.count; i++) {
		if (overlay.rows[i].rule.kind != RULE_END &&
		    overlay.rows[i].rule.kind != RULE_SWITCH)
			abort();
	}
	return 0;
}
