/* Finds PHP's version, which before 8.3 only the text of an HTTP header has. */
#include "daemon/worker/runtimes/php/binary.h"

#include <sys/param.h>

#define HEADER "X-Powered-By: PHP/"
#define MAX_TEXT 64 /* more than the header with its version */

/* Real files have up to 20 MB of constants. */
#define MAX_SEARCHED (64 * MIB)

static bool search(const struct elf_file *file, struct extent extent, uint64_t *allowance,
		   char *text, size_t size)
{
	char header[MAX_TEXT + 1] = "", *version = header + strlen(HEADER);

	extent.size = MIN(extent.size, *allowance);
	*allowance -= extent.size;
	extent = elf_file_search(file, extent, HEADER, strlen(HEADER));
	if (!elf_file_read_some(file, extent, 0, header, MAX_TEXT))
		return false;
	(void)snprintf(text, size, "%.*s", (int)strspn(version, "0123456789.-RCabdehlptv"),
		       version);
	return true;
}

/* Gives 0 before the first release candidate, since layouts still change until then. */
static uint32_t parse(const char *text)
{
	unsigned long parts[3];
	char *end;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = strtoul(text, &end, 10);
		if (end == text || parts[i] > 99 || (i < 2 && *end != '.'))
			return 0;
		text = end + 1;
	}
	if (!parts[2] && (strstr(end, "alpha") || strstr(end, "beta") || strstr(end, "dev")))
		return 0;
	return 100 * parts[0] + parts[1];
}

uint32_t php_find_version(const struct elf_file *file, char *text, size_t size)
{
	uint64_t allowance = MAX_SEARCHED;
	GElf_Phdr segment;

	/* Code may have pieces of the text as operands, so its segment comes last. */
	for (uint32_t executable = 0; executable <= PF_X; executable += PF_X) {
		for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
			if ((segment.p_flags & (PF_W | PF_X)) == executable &&
			    search(file, (struct extent){segment.p_offset, segment.p_filesz},
				   &allowance, text, size))
				return parse(text);
		}
	}
	return 0;
}
