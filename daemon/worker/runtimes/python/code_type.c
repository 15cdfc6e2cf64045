#include "daemon/worker/runtimes/python/code_type.h"

/* tp_basicsize and tp_members, from ob_type. Extensions with static types depend on both. */
#define BASIC_SIZE_OFFSET 24
#define MEMBERS_OFFSET 232

#define MAX_MEMBERS 64

/* A PyMemberDef, which is part of the stable ABI. */
struct member {
	uint64_t name, type, offset, flags, doc;
};

uint64_t python_code_size(const struct elf_file *file, uint64_t type,
			  const struct python_layout *layout)
{
	uint64_t size = 0;

	elf_file_read_at(file, type + layout->object_type + BASIC_SIZE_OFFSET, &size, sizeof(size));
	return size <= PYTHON_STRUCT_SIZE ? size : 0;
}

static uint32_t *member_named(struct python_layout *layout, const char *name)
{
	if (strcmp(name, "co_qualname") == 0)
		return &layout->code_name;
	if (strcmp(name, "co_filename") == 0)
		return &layout->code_file;
	if (strcmp(name, "co_linetable") == 0)
		return &layout->code_lines;
	return strcmp(name, "co_firstlineno") == 0 ? &layout->code_first_line : NULL;
}

bool python_read_code_type(const struct elf_file *file, uint64_t type, struct python_layout *layout)
{
	uint64_t at = elf_file_pointer_at(file, type + layout->object_type + MEMBERS_OFFSET);
	struct member member;

	layout->code_size = python_code_size(file, type, layout);
	for (int i = 0; at && i < MAX_MEMBERS; i++, at += sizeof(member)) {
		uint64_t name_at = elf_file_pointer_at(file, at);
		char name[sizeof("co_firstlineno") + 1] = "";
		uint32_t *offset;

		if (!name_at ||
		    elf_file_read_at(file, at, &member, sizeof(member)) != sizeof(member))
			break;
		elf_file_read_at(file, name_at, name, sizeof(name) - 1);
		offset = member_named(layout, name);
		if (offset && member.offset < layout->code_size)
			*offset = member.offset;
	}
	return layout->code_name && layout->code_file && layout->code_lines &&
	       layout->code_first_line;
}
