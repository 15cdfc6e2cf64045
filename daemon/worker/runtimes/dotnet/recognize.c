/*
 * Recognises CoreCLR by the table that it exports to debuggers, and finds its version and layout.
 */
#include <json.h>

#include "daemon/worker/runtimes/dotnet/layouts.h"
#include "daemon/worker/runtimes/reader.h"
#include "daemon/worker/elf/symbol_table.h"

#define VERSION_MARK "@(#)Version "
#define CONTRACT_MARK "{\"version\":0,\"baseline\":"
#define MAX_SECTION_SIZE (16 * MIB)
#define MAX_OFFSET 0xffff

struct version {
	unsigned long major, minor, patch, year, build;
};

DEFINE_CLEANUP(json_object *, json_object_put)

/* The string that starts with `mark`, in any of the library's data. The caller frees it. */
static char *find_text(const struct elf_file *file, const char *mark)
{
	static const char *const sections[] = {".data", ".rodata"};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct extent extent = elf_file_section_named(file, sections[i]);
		CLEANUP(freep)
		char *data = extent.size <= MAX_SECTION_SIZE ? calloc(1, extent.size + 1) : NULL;
		const char *found;

		if (!data || elf_file_read(file, extent.offset, data, extent.size) < 0)
			continue;
		found = memmem(data, extent.size, mark, strlen(mark));
		if (found)
			return strdup(found);
	}
	return NULL;
}

/* The library has a file version, such as 8.0.1525.16413 for 8.0.15, built in 2025. */
static bool find_version(const struct elf_file *file, struct version *out)
{
	CLEANUP(freep) char *text = find_text(file, VERSION_MARK);
	char *at = text ? text + strlen(VERSION_MARK) : NULL;
	unsigned long numbers[4];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (!at)
			return false;
		numbers[i] = strtoul(at, &at, 10) % (UINT16_MAX + 1);
		at = *at == '.' ? at + 1 : NULL;
	}
	*out = (struct version){numbers[0], numbers[1], numbers[2] / 100, numbers[2] % 100,
				numbers[3]};
	return true;
}

static json_object *member_of(const json_object *object, const char *name)
{
	json_object *member = NULL;

	json_object_object_get_ex(object, name, &member);
	return member;
}

/* A field is its offset, or a list of that and its type. */
static bool apply_contract(const struct elf_file *file, struct dotnet_layout *layout)
{
	CLEANUP(freep) char *text = find_text(file, CONTRACT_MARK);
	CLEANUP(json_object_putp) json_object *contract = text ? json_tokener_parse(text) : NULL;
	const json_object *types = member_of(contract, "types");

	for (size_t i = 0; i < ARRAY_SIZE(dotnet_contract_fields); i++) {
		const struct dotnet_contract_field *wanted = &dotnet_contract_fields[i];
		json_object *field = member_of(member_of(types, wanted->type), wanted->field);
		uint32_t offset;

		if (!field)
			continue;
		if (json_object_is_type(field, json_type_array))
			field = json_object_array_get_idx(field, 0);
		offset = json_object_get_int(field);
		if (!json_object_is_type(field, json_type_int) || offset > MAX_OFFSET)
			return false;
		memcpy((char *)layout + wanted->member, &offset, sizeof(offset));
	}
	return layout->method_name && layout->module_image.offsets[0];
}

static bool is_of_release(const struct version *version, const struct dotnet_release *release)
{
	return version->major == release->layout.major && !version->minor &&
	       (version->patch || version->year > release->year ||
		(version->year == release->year && version->build >= release->build));
}

static bool find_layout(const struct elf_file *file, const struct version *version,
			struct dotnet_layout *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(dotnet_releases); i++) {
		*out = dotnet_releases[i].layout;
		if (is_of_release(version, &dotnet_releases[i]))
			return out->major < DOTNET_FIRST_WITH_CONTRACT || apply_contract(file, out);
	}
	return false;
}

static uint64_t address_of(const struct elf_file *file, const char *name)
{
	Elf64_Sym symbol;

	return symbols_find(file, &name, 1, &symbol) ? symbol.st_value : 0;
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct dotnet_info dotnet = {.globals = address_of(file, "g_dacTable")};
	struct version version = {0};

	if (!dotnet.globals && address_of(file, "mono_jit_init")) {
		reader_set_product(info, "Mono");
		return true;
	}
	/* Old releases do not export the table. */
	if (!dotnet.globals && !address_of(file, "coreclr_execute_assembly"))
		return false;
	if (find_version(file, &version))
		(void)snprintf(info->version, sizeof(info->version), "%lu.%lu.%lu", version.major,
			       version.minor, version.patch);
	info->supported = dotnet.globals && find_layout(file, &version, &dotnet.layout);
	if (dotnet.globals)
		info->jit_code_role = info->supported ? DOTNET_ROLE_CODE : RUNTIME_ROLE_UNSUPPORTED;
	memcpy(info->data, &dotnet, sizeof(dotnet));
	return true;
}

extern const struct inspector dotnet_inspector;

const struct runtime_reader dotnet_reader = {
	.product = ".NET",
	.recognize = recognize,
	.inspector = &dotnet_inspector,
};
