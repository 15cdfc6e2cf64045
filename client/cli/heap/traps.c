#include "client/cli/heap/traps.h"

#include <utlist.h>

#include "client/cli/base/message.h"
#include "client/cli/bpf/alloc.h"
#include "client/cli/files/mappings.h"

/* reallocarray() and the C++ runtime's operator new call one of these. */
static const struct function {
	const char *name;
	enum signature signature;
} functions[] = {
	{"malloc", TAKES_SIZE},
	{"calloc", TAKES_COUNT_SIZE},
	{"realloc", TAKES_BLOCK_SIZE},
	{"memalign", TAKES_ALIGNMENT_SIZE},
	{"aligned_alloc", TAKES_ALIGNMENT_SIZE},
	{"posix_memalign", TAKES_RESULT_ALIGNMENT_SIZE},
	{"valloc", TAKES_SIZE},
	{"pvalloc", TAKES_SIZE},
};

struct trap {
	pid_t pid;
	bool of_free;
	struct bpf_link *link;
	struct trap *next;
};

static bool find_symbol(const struct elf_file *file, uint32_t table, const char *name,
			GElf_Sym *symbol)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_file_section(file, table, NULL, &header);

	for (int i = 0; symbols && gelf_getsym(symbols, i, symbol); i++)
		if (streq(elf_strptr(file->elf, header.sh_link, symbol->st_name) ?: "", name))
			return true;
	return false;
}

/* Its offset in the file, or 0. A static program has its functions only in the full table. */
static uint64_t find_function(const struct elf_file *file, const char *name)
{
	uint64_t offset = 0;
	GElf_Sym symbol;

	if ((find_symbol(file, SHT_DYNSYM, name, &symbol) ||
	     find_symbol(file, SHT_SYMTAB, name, &symbol)) &&
	    symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
		elf_file_offset(file, symbol.st_value, PF_X, &offset);
	return offset;
}

bool defines_malloc(const struct elf_file *file)
{
	return find_function(file, "malloc");
}

static int add_trap(struct heap_traps *traps, const struct bpf_program *program,
		    const struct elf_file *file, pid_t pid, uint64_t offset, uint64_t cookie)
{
	LIBBPF_OPTS(bpf_uprobe_opts, opts, .retprobe = program == traps->on_return,
		    .bpf_cookie = cookie);
	CLEANUP(freep) struct trap *trap = calloc(1, sizeof(*trap));

	if (!trap)
		return -ENOMEM;
	trap->pid = pid;
	trap->of_free = program == traps->on_free;
	trap->link = bpf_program__attach_uprobe_opts(program, pid, file->fd_path, offset, &opts);
	if (!trap->link)
		return -errno;
	LL_PREPEND(traps->list, trap);
	trap = NULL;
	return 0;
}

int heap_traps_set(struct heap_traps *traps, const struct elf_file *file, pid_t pid)
{
	uint64_t offsets[ARRAY_SIZE(functions)];
	uint64_t free_at = traps->on_free ? find_function(file, "free") : 0;
	int r = free_at ? add_trap(traps, traps->on_free, file, pid, free_at, 0) : 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(functions); i++) {
		bool is_alias = false;

		offsets[i] = find_function(file, functions[i].name);
		for (size_t earlier = 0; earlier < i; earlier++)
			is_alias |= offsets[earlier] == offsets[i];
		if (offsets[i] && !is_alias)
			r = add_trap(traps, traps->on_return, file, pid, offsets[i], 0)
				    ?: add_trap(traps, traps->on_call, file, pid, offsets[i],
						functions[i].signature);
	}
	/* A process that has just ended has nothing more to count. */
	if (r < 0 && r != -ESRCH)
		return fail(r, "can't set uprobes on the allocator in %s: %s; see --verbose",
			    file->path, strerror(-r));
	return 0;
}

int heap_traps_set_in_process(struct heap_traps *traps, pid_t pid, const char *proc)
{
	CLEANUP(mappings_close) struct mappings mappings;
	CLEANUP(freep) char *previous = NULL;
	int r = 0, count = 0;

	if (mappings_open(&mappings, proc) < 0)
		return 0;
	while (r == 0 && mappings_next(&mappings)) {
		CLEANUP(elf_file_close) struct elf_file file = {0};

		/* A file's code can be in several pieces. */
		if (!mappings.is_code || (previous && streq(previous, mappings.identity)))
			continue;
		free(previous);
		previous = strdup(mappings.identity);
		if (mappings_open_file(&mappings, &file) < 0 || !defines_malloc(&file))
			continue;
		r = heap_traps_set(traps, &file, pid);
		count++;
	}
	return r ?: count;
}

static void remove_trap(struct trap **place)
{
	struct trap *trap = *place;

	*place = trap->next;
	bpf_link__destroy(trap->link);
	free(trap);
}

bool heap_traps_lift(struct heap_traps *traps, pid_t pid)
{
	bool found = false;

	for (struct trap **place = &traps->list; *place;) {
		if ((*place)->pid == pid && !(*place)->of_free) {
			remove_trap(place);
			found = true;
		} else {
			place = &(*place)->next;
		}
	}
	return found;
}

void heap_traps_free(struct heap_traps *traps)
{
	while (traps->list)
		remove_trap(&traps->list);
}
