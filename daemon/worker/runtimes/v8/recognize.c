/*
 * Recognises V8 by the symbols of its version. Deno has none, and Bun is no V8 but is taken for
 * Node.js by its users. Both export the interface for add-ons, and have their names among their
 * constants. Any other file with V8 in it is only suspected.
 */
#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/v8/builtins.h"
#include "daemon/worker/runtimes/v8/deno.h"
#include "daemon/worker/runtimes/v8/metadata.h"
#include "daemon/worker/runtimes/v8/sources.h"
#include "daemon/worker/runtimes/v8/tables.h"

static bool read_version(const struct elf_file *file, struct v8_version *out)
{
	static const char *const names[] = {"_ZN2v88internal7Version6major_E",
					    "_ZN2v88internal7Version6minor_E"};
	Elf64_Sym symbols[ARRAY_SIZE(names)];

	if (!symbols_find(file, names, ARRAY_SIZE(names), symbols))
		return false;
	*out = (struct v8_version){.major = v8_number_at(file, symbols[0].st_value, 1),
				   .minor = v8_number_at(file, symbols[1].st_value, 1)};
	return true;
}

static bool takes_addons(const struct elf_file *file)
{
	struct symbol_table exports = symbol_table_dynamic(file);
	Elf64_Sym symbol;

	return symbol_table_find_hash(&exports, symbol_gnu_hash("napi_create_function"), &symbol,
				      1);
}

/* If V8's builtins can't be found, all code without CFI is taken for them. */
static void find_own_code(const struct elf_file *file, uint64_t *start, uint64_t *end)
{
	struct v8_version version;
	bool is_v8 = read_version(file, &version);
	struct runtime_range builtins;

	if (!is_v8 && !takes_addons(file))
		return;
	builtins = v8_find_builtins(file);
	if (is_v8 || builtins.size) {
		*start = builtins.size ? builtins.start : 0;
		*end = builtins.size ? builtins.start + builtins.size : UINT64_MAX;
	}
}

/* The generated code of a runtime that is not accepted is left to the runtime for perf maps. */
static void accept_layout(const struct elf_file *file, const struct v8_layout *layout,
			  struct runtime_info *info)
{
	struct v8_info v8 = {.layout = *layout, .file_stamp = v8_file_stamp(file)};

	v8_read_tables(file, &v8);
	memcpy(info->data, &v8, sizeof(v8));
	info->ranges[0] = v8_find_builtins(file);
	info->ranges[0].role = V8_ROLE_BUILTINS;
	info->range_count = info->ranges[0].size != 0;
	info->supported = true;
	info->jit_code_role = V8_ROLE_GENERATED;
	info->default_role = info->range_count ? 0 : V8_ROLE_ANY;
}

static bool find_product(const struct elf_file *file, const char *product, const char *prefix,
			 struct runtime_info *info)
{
	struct v8_version version = v8_find_version_after(file, prefix);

	if (!version.major)
		return false;
	reader_set_product(info, product);
	(void)snprintf(info->version, sizeof(info->version), "%hu.%hu.%hu", (uint16_t)version.major,
		       (uint16_t)version.minor, (uint16_t)version.patch);
	return true;
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct v8_version version;
	struct v8_layout layout;

	if (read_version(file, &version)) {
		int r = v8_read_layout(file, &layout);

		(void)snprintf(info->version, sizeof(info->version), "%hhu.%hhu%s",
			       (uint8_t)version.major, (uint8_t)version.minor,
			       r == -ENOENT ? " without metadata" : "");
		if (r == 0)
			accept_layout(file, &layout, info);
		return true;
	}
	if (!takes_addons(file))
		return false;
	if (find_product(file, "Bun", "Bun v", info))
		return true;
	if (!find_product(file, "Deno", "Deno/", info))
		return false;
	if (v8_read_deno_layout(file, v8_find_own_version(file), &layout))
		accept_layout(file, &layout, info);
	return true;
}

static void find_version(const struct elf_file *file, struct runtime_info *info)
{
	struct v8_version version = v8_find_own_version(file);

	if (version.major)
		(void)snprintf(info->version, sizeof(info->version), "%u.%u", version.major,
			       version.minor);
}

extern const struct inspector v8_inspector;

const struct runtime_reader v8_reader = {
	.product = "V8",
	.recognize = recognize,
	.signature = "InterpreterEntryTrampoline",
	.find_version = find_version,
	.find_own_code = find_own_code,
	.inspector = &v8_inspector,
	.open_names = v8_open_builtin_names,
	.find_name = v8_find_builtin_name,
	.close_names = free,
};
