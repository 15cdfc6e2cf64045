#include "daemon/runtimes/reader.h"

#define DECLARE_READER(name) extern const struct runtime_reader name##_reader;
RUNTIMES(DECLARE_READER)

#define LIST_READER(name) &name##_reader,
static const struct runtime_reader *const readers[] = {NULL, RUNTIMES(LIST_READER)};

int readers_recognize(int fd, struct runtime_facts *out)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	int r = elf_file_open(fd, &file);

	*out = (struct runtime_facts){0};
	for (uint32_t number = 1; r == 0 && number < ARRAY_SIZE(readers); number++) {
		struct runtime_facts facts = {0};

		if (readers[number]->recognize && readers[number]->recognize(&file, &facts)) {
			*out = facts;
			out->runtime = number;
			break;
		}
	}
	return r;
}
