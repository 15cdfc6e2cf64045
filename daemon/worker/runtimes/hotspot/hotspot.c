/*
 * Recognises HotSpot by the tables that it exports for debuggers, which are filled at run time.
 * Frames are named from symbol records, so their code may have been freed and the process be gone.
 */
#include <sys/param.h>

#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/hotspot/methods.h"
#include "daemon/worker/runtimes/hotspot/reading.h"
#include "daemon/worker/runtimes/hotspot/store.h"
#include "daemon/worker/runtimes/hotspot/threads.h"
#include "daemon/worker/runtimes/inspector.h"

#define DIGITS "0123456789"
#define MAX_VERSION_LINE 128

#define NAME(id, name) name,
static const char *const exports[] = {HOTSPOT_EXPORTS(NAME)};
static const char *const privates[] = {HOTSPOT_PRIVATES(NAME)};

static struct hotspot_range find_constants(const struct elf_file *file)
{
	const char *name;
	GElf_Shdr section;

	for (size_t i = 0; (name = elf_file_next_section(file, &i, &section));)
		if (!strcmp(name, ".rodata"))
			return (struct hotspot_range){section.sh_addr, section.sh_size};
	return (struct hotspot_range){0};
}

/* From the line that -Xinternalversion prints, which the VM need not have started for. */
static void find_version(const struct elf_file *file, struct runtime_info *info)
{
	static const char lead[] = " JRE (";
	struct extent found =
		elf_file_search(file, elf_file_section_named(file, ".rodata"), lead, strlen(lead));
	char text[MAX_VERSION_LINE] = "";
	const char *number = text;

	elf_file_read_some(file, found, 0, text, sizeof(text) - 1);
	/* A vendor's name may come first, in brackets of its own. */
	while ((number = strchr(number, '(')) && !strspn(++number, DIGITS))
		;
	if (number)
		(void)snprintf(info->version, sizeof(info->version), "%.*s",
			       (int)strspn(number, DIGITS "._"), number);
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	static const char *const since_11[] = {"JVM_GetNestHost"};
	Elf64_Sym found[HOTSPOT_SYMBOLS] = {0};
	struct hotspot_symbols symbols;

	if (!symbols_find(file, exports, ARRAY_SIZE(exports), found))
		return false;
	find_version(file, info);
	/* An older VM's generated code is left to its perf map, if it writes one. */
	if (!symbols_find(file, since_11, 1, &(Elf64_Sym){0}))
		return true;
	symbols_find(file, privates, ARRAY_SIZE(privates), found + ARRAY_SIZE(exports));
	for (size_t i = 0; i < HOTSPOT_SYMBOLS; i++)
		symbols.at[i] = found[i].st_value;
	symbols.constants = find_constants(file);
	memcpy(info->data, &symbols, sizeof(symbols));
	info->supported = info->lists_threads = true;
	info->jit_code_role = HOTSPOT_ROLE_CODE;
	return true;
}

static void *open_jvm(const struct inspected_process *process)
{
	struct jvm *jvm = calloc(1, sizeof(*jvm));

	if (!jvm)
		return NULL;
	jvm->bias = process->bias;
	memcpy(&jvm->symbols, process->info->data, sizeof(jvm->symbols));
	for (size_t i = 0; i < HOTSPOT_SYMBOLS; i++)
		if (jvm->symbols.at[i])
			jvm->symbols.at[i] += process->bias;
	return jvm;
}

static int give_names(const struct object_symbol *symbols, size_t count, bool is_guess,
		      const struct object_names **out)
{
	*out = object_names_copy(&(struct object_names){
		.count = count, .symbols = symbols, .guesses_inlines = is_guess});
	return *out ? 0 : -ENOMEM;
}

static bool describe_scope(const struct jvm *jvm, struct hotspot_scope scope,
			   struct object_symbol *out)
{
	struct bytes content =
		hotspot_store_find(&jvm->store, hotspot_method_key(scope.position, scope.tag));
	CLEANUP(buffer_release) struct buffer copy = {0};

	if (!content.size && jvm_copy_method(jvm, scope, &copy))
		content = (struct bytes){copy.data, copy.size};
	return method_describe(&jvm->info, content, scope.position >> HOTSPOT_INDEX_SHIFT, out);
}

/* Inlined methods are given to every session: without them, Java's stacks would skip calls. */
static int name_scopes(const struct jvm *jvm, struct bytes site, const struct object_names **out)
{
	struct object_symbol symbols[HOTSPOT_MAX_SCOPES];
	struct hotspot_scope scope;
	size_t count = site.size / sizeof(scope), done = 0;
	bool is_guess = false;
	int r;

	for (; done < MIN(count, HOTSPOT_MAX_SCOPES); done++) {
		memcpy(&scope, site.data + done * sizeof(scope), sizeof(scope));
		if (!describe_scope(jvm, scope, &symbols[done]))
			break;
		is_guess |= scope.is_guessed != 0;
	}
	r = count && done == count ? give_names(symbols, count, is_guess, out) : -ENOENT;
	while (done)
		method_release(&symbols[--done]);
	return r;
}

/* From JDK 26 on, the names of all intrinsics have the same words around them. */
static char *shorten(char *name)
{
	static const char lead[] = "Stub Generator ";
	char *suffix = strstr(name, "_stub (stub gen)");

	if (!strncmp(name, lead, strlen(lead))) {
		name += strlen(lead);
		suffix = strrchr(name, '_');
	}
	if (suffix && !strncmp(suffix, "_stub", strlen("_stub")))
		*suffix = '\0';
	return name;
}

static int name_stub(struct bytes text, const struct object_names **out)
{
	char copy[HOTSPOT_MAX_STUB_NAME];

	if (!text.size || text.size > sizeof(copy) || text.data[text.size - 1])
		return -ENOENT;
	memcpy(copy, text.data, text.size);
	return give_names(&(struct object_symbol){.function = shorten(copy)}, 1, false, out);
}

static int name_by_kind(const struct jvm *jvm, const struct runtime_frame *frame,
			const struct object_names **out)
{
	struct hotspot_scope scope = {.position = frame->ip, .tag = hotspot_tag_of(frame->flags)};
	bool is_stub = hotspot_kind_of(frame->flags) == HOTSPOT_STUB;
	CLEANUP(buffer_release) struct buffer copy = {0};
	struct bytes content;

	if (hotspot_kind_of(frame->flags) == HOTSPOT_INTERPRETED)
		return name_scopes(jvm, (struct bytes){(uint8_t *)&scope, sizeof(scope)}, out);
	content = hotspot_store_find(&jvm->store, hotspot_frame_key(frame->ip, frame->flags));
	if (!content.size &&
	    (is_stub ? jvm_copy_stub_name : jvm_copy_site)(jvm, frame->ip, frame->flags, &copy))
		content = (struct bytes){copy.data, copy.size};
	return is_stub ? name_stub(content, out) : name_scopes(jvm, content, out);
}

static int name(void *state, const struct memory *memory, const struct runtime_frame *frame,
		const struct object_names **out)
{
	struct memory_cache cache;
	struct jvm *jvm = state;
	int r;

	jvm->memory = memory_cache_open(&cache, memory);
	jvm->cache = &cache;
	r = name_by_kind(jvm, frame, out);
	jvm->memory = NULL;
	jvm->cache = NULL;
	return r;
}

static void take_record(void *state, const struct memory *memory __attribute__((unused)),
			struct bytes record)
{
	struct jvm *jvm = state;

	jvm->has_dropped |= hotspot_store_add(&jvm->store, record);
}

static bool has_dropped(void *state)
{
	return take_flag(&((struct jvm *)state)->has_dropped);
}

static size_t size(const void *state)
{
	return sizeof(struct jvm) + generations_size(&((const struct jvm *)state)->store);
}

static void close_jvm(void *state)
{
	generations_release(&((struct jvm *)state)->store, free);
	free(state);
}

const struct inspector hotspot_inspector = {
	.open = open_jvm,
	.prepare = jvm_prepare,
	.take_record = take_record,
	.has_dropped = has_dropped,
	.name = name,
	.list_threads = jvm_list_threads,
	.size = size,
	.close = close_jvm,
};

const struct runtime_reader hotspot_reader = {
	.product = "Java",
	.recognize = recognize,
	.signature = "# An error report file with more information is saved as:", /* vmError.cpp */
	.find_version = find_version,
	.inspector = &hotspot_inspector,
};
