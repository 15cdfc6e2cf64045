/* Go's part in the worker: the runtime info, the rows and the names of a file that Go built. */
#include "daemon/worker/runtimes/go/arch.h"
#include "daemon/worker/runtimes/go/goroutines.h"
#include "daemon/worker/runtimes/go/names.h"
#include "daemon/worker/runtimes/go/rows.h"
#include "daemon/worker/runtimes/go/types.h"
#include "daemon/worker/runtimes/go/version.h"

/* Every runtime has these. */
#define NEEDED_ROLES (1U << GO_ROLE_SYSTEMSTACK | 1U << GO_ROLE_LEAVE | 1U << GO_ROLE_SCHEDULE)

_Static_assert(sizeof(((struct runtime_info *)0)->version) == GO_VERSION_SIZE, "it is copied");

/* What the functions of a file show. */
struct survey {
	uint32_t roles; /* a bit for each */
	bool starts_runtime;
	bool has_tls;
	bool lacks_call_c_slot;
};

static void add_roles(const struct go_binary *binary, const struct go_function *function,
		      enum go_role role, struct runtime_info *info)
{
	uint64_t leaving = go_arch_leaving_size(binary, function);

	if (leaving)
		reader_add_range(info, function->start, leaving, GO_ROLE_LEAVING);
	if (role)
		reader_add_range(info, function->start, function->end - function->start, role);
}

/* The linker drops asmcgocall and cgocallback where it can, and crosscall2 is runtime/cgo's. */
static struct survey read_special_functions(const struct go_binary *binary,
					    struct runtime_info *info, struct go_info *go)
{
	struct survey survey = {0};

	for (uint32_t i = 0; i < binary->table.function_count; i++) {
		uint8_t code[GO_ARCH_MAX_CODE];
		struct go_function function;
		enum go_role role;

		if (!pclntab_function(&binary->table, i, &function))
			continue;
		role = go_role_of(&function);
		survey.roles |= 1U << role;
		survey.starts_runtime |= !strcmp(function.name, "runtime.rt0_go");
		go->with_c |= go_is_assembly(&function, "crosscall2");
		if (go_is_assembly(&function, go_arch_tls_function))
			survey.has_tls = go_arch_find_tls(go_read_code(binary, &function, code),
							  function.start, go);
		if (role == GO_ROLE_CALL_C)
			survey.lacks_call_c_slot |= !go_arch_find_call_c_slot(
				go_read_code(binary, &function, code), go);
		add_roles(binary, &function, role, info);
	}
	return survey;
}

/*
 * A plugin has a copy of the runtime's code, but uses the data of the file that started the
 * runtime. A file that is linked with -linkshared has neither. Their info has no `data`, so nothing
 * is collected.
 */
static void make_guest(struct runtime_info *info)
{
	for (uint32_t i = 0; i < info->range_count; i++)
		info->ranges[i].role |= GO_ROLE_IN_GUEST;
}

static bool read_info(struct go_binary *binary, struct runtime_info *info)
{
	struct go_info go = {0};
	struct survey survey = read_special_functions(binary, info, &go);

	if (!binary->knows_inlines || survey.lacks_call_c_slot)
		return false;
	if (!survey.starts_runtime && binary->pointers.relocations.size) {
		make_guest(info);
		return true;
	}
	if ((survey.roles & NEEDED_ROLES) != NEEDED_ROLES || !survey.has_tls ||
	    go_pointers_load_symbolic(&binary->pointers) < 0 || !go_read_layouts(binary, &go))
		return false;
	go.text = binary->table.text;
	go.text_size = pclntab_entry(&binary->table, binary->table.function_count) - go.text;
	go.table = binary->table_at;
	go.data = binary->data;
	go.bss = binary->bss;
	info->lists_threads = go.g_size != 0;
	memcpy(info->data, &go, sizeof(go));
	return true;
}

/* The table still gives rows and names, but those lead astray after a switch of stacks. */
static void stop_at_switches(struct runtime_info *info)
{
	info->default_role = RUNTIME_ROLE_UNSUPPORTED;
	for (uint32_t i = 0; i < info->range_count; i++) {
		uint32_t *role = &info->ranges[i].role;

		if (*role == GO_ROLE_SCHEDULE)
			*role = RUNTIME_ROLE_UNSUPPORTED;
		else if (*role != GO_ROLE_INJECTED)
			*role = GO_ROLE_UNKNOWN_SWITCH;
	}
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	CLEANUP(go_binary_close) struct go_binary binary = {0};

	if (!go_find_version(file, info->version))
		return false;
	info->supported = go_binary_open(file, &binary) == 0 && read_info(&binary, info);
	if (!info->supported)
		stop_at_switches(info);
	return true;
}

static int list_rows(const struct elf_file *file, struct cfi_overlay *out)
{
	CLEANUP(go_binary_close) struct go_binary binary = {0};
	int r = go_binary_open(file, &binary);

	return r < 0 ? r : go_list_rows(&binary, out);
}

static void close_names(void *names)
{
	go_binary_close(&((struct go_names *)names)->binary);
	free(names);
}

static int open_names(const struct elf_file *file, void **out, uint64_t *bytes)
{
	CLEANUP(freep) struct go_names *names = malloc(sizeof(*names));
	int r = names ? go_binary_open(file, &names->binary) : -ENOMEM;

	if (r < 0)
		return r;
	go_names_prepare(names);
	*bytes = sizeof(*names) + names->binary.table_bytes.capacity;
	*out = TAKE_PTR(names);
	return 0;
}

const struct runtime_reader go_reader = {
	.product = "Go",
	.recognize = recognize,
	.inspector = &go_inspector,
	.list_rows = list_rows,
	.open_names = open_names,
	.find_name = go_names_find,
	.close_names = close_names,
};
