/*
 * This follows src/runtime/traceback.go and runtime2.go in Go. All is read from the process, whose
 * file may have been replaced.
 */
#include "daemon/worker/runtimes/go/goroutines.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/go/arch.h"

#define MAX_SEARCHED (256 * MIB)
#define MAX_GOROUTINES (1 << 26)
#define MAX_FRAMES 2048 /* more than a session takes */
#define WINDOW (32 * KIB)
#define WORD sizeof(uint64_t)
#define TRIES 3

enum status {
	RUNNABLE = 1,
	WAITING = 4,
	PREEMPTED = 9,
	LEAKED = 10,
	BEING_SCANNED = 0x1000,
};

/* The second and third of waitReasonStrings. */
#define FIRST_REASON "GC assist marking"
#define SECOND_REASON "IO wait"
#define MAX_REASON 64

struct slice {
	uint64_t data, length, capacity;
};

struct listing {
	const struct memory *memory;
	const struct go_info *info;
	uint64_t bias;
	struct buffer table_bytes;
	struct pclntab table;
	struct slice all; /* runtime.allgs */
	uint64_t reasons;
	char reason_texts[UINT8_MAX + 1][MAX_REASON];
	uint64_t window_start, window_size;
	uint64_t window[WINDOW / WORD];
};

/* What is the same for as long as a goroutine stays parked. */
struct parked {
	struct go_g g;
	uint64_t id, status, reason;
};

struct traceback {
	uint64_t returns[MAX_FRAMES]; /* in the file */
	size_t count;
	enum stackd_end end;
};

/* A g's saved registers point back to it. */
static bool is_g(const struct listing *listing, uint64_t slot)
{
	uint64_t g = memory_word(listing->memory, slot);

	return g && memory_word(listing->memory, g + offsetof(struct go_g, saved_rest)) == g;
}

static bool has_text(const struct listing *listing, const uint64_t *string, const char *text)
{
	char found[MAX_REASON];

	return string[1] == strlen(text) &&
	       memory_read(listing->memory, string[0], found, string[1]) &&
	       !memcmp(found, text, string[1]);
}

/* `words` are four. runtime.allgptr and its neighbours can look like a shorter allgs. */
static void look_at(struct listing *listing, uint64_t address, const uint64_t *words)
{
	struct slice slice = {words[0], words[1], words[2]};

	if (slice.length > listing->all.length && slice.length <= slice.capacity &&
	    slice.capacity <= MAX_GOROUTINES && slice.data && is_g(listing, slice.data) &&
	    is_g(listing, slice.data + (slice.length - 1) * WORD))
		listing->all = slice;
	if (has_text(listing, words, FIRST_REASON) && has_text(listing, words + 2, SECOND_REASON))
		listing->reasons = address - 2 * WORD;
}

/* A stripped file has no names for its variables, so they are known by what they hold. */
static void search_variables(struct listing *listing, struct go_extent variables)
{
	const size_t overlap = 3, count = ARRAY_SIZE(listing->window) - overlap;
	uint64_t size = MIN(variables.size, MAX_SEARCHED);

	for (uint64_t at = 0; at < size; at += count * WORD) {
		uint64_t address = listing->bias + variables.start + at;

		memset(listing->window, 0, sizeof(listing->window));
		if (!memory_read(listing->memory, address, listing->window, MIN(size - at, WINDOW)))
			return;
		for (size_t i = 0; i < count; i++)
			look_at(listing, address + i * WORD, &listing->window[i]);
	}
}

static bool read_parked(const struct listing *listing, uint64_t address, struct parked *out)
{
	const struct go_info *info = listing->info;
	uint8_t bytes[GO_MAX_G_SIZE];
	struct bytes g = {bytes, MIN(info->g_size, sizeof(bytes))};

	if (g.size < sizeof(out->g) || !memory_read(listing->memory, address, bytes, g.size))
		return false;
	memcpy(&out->g, bytes, sizeof(out->g));
	/* The collector changes the guards. */
	memset(out->g.unused, 0, sizeof(out->g.unused));
	out->id = bytes_number(g, info->g_id, sizeof(uint64_t));
	out->status = bytes_number(g, info->g_status, sizeof(uint32_t)) & ~BEING_SCANNED;
	out->reason = bytes_number(g, info->g_wait_reason, 1);
	return !out->g.m && (out->status == RUNNABLE || out->status == WAITING ||
			     out->status == PREEMPTED || out->status == LEAKED);
}

/* 0 outside the stack. */
static uint64_t stack_word(struct listing *listing, const struct go_g *g, uint64_t address)
{
	if (address < g->stack_low || address >= g->stack_high || (address | g->stack_high) % WORD)
		return 0;
	if (address - listing->window_start >= listing->window_size) {
		listing->window_start = address;
		listing->window_size = MIN(g->stack_high - address, WINDOW);
		if (!memory_read(listing->memory, address, listing->window, listing->window_size))
			return listing->window_size = 0;
	}
	return listing->window[(address - listing->window_start) / WORD];
}

/*
 * The frames of C that lie between a callback and its caller are on a thread's stack. A goroutine
 * that has not begun stands at its function's first instruction.
 */
static void trace_back(struct listing *listing, const struct go_g *g, struct traceback *out)
{
	const struct pclntab *table = &listing->table;
	uint64_t pc = g->saved_pc - listing->bias, sp = g->saved_sp;
	uint64_t link = g->saved_rest[listing->info->g_saved_link % GO_SAVED_REST];
	struct go_function function;
	bool is_exact = pclntab_find(table, pc, &function) && function.start == pc;
	bool lacks_frames = false;

	listing->window_size = out->count = 0;
	out->end = STACKD_END_NO_UNWIND_INFO;
	for (; pclntab_find(table, pc - !is_exact, &function); pc -= listing->bias) {
		int32_t size =
			pclntab_value(table, &function, function.frame_sizes, pc - !is_exact);
		enum go_role role = go_role_of(&function);

		out->returns[out->count++] = pc + is_exact;
		lacks_frames |= role == GO_ROLE_CALLBACK;
		if ((function.flags & GO_FLAG_OUTERMOST) && !lacks_frames)
			out->end = STACKD_END_COMPLETE;
		else if (out->count == MAX_FRAMES)
			out->end = STACKD_END_MAX_DEPTH;
		if ((function.flags & GO_FLAG_OUTERMOST) || out->count == MAX_FRAMES || size < 0)
			return;
		if (go_arch_has_link)
			pc = size ? stack_word(listing, g, sp) : link;
		else
			pc = stack_word(listing, g, sp + size);
		sp += size + (go_arch_has_link ? 0 : WORD);
		is_exact = role == GO_ROLE_INJECTED;
		/* The signal's handler has saved the link register, and kept sp aligned. */
		link = is_exact && go_arch_has_link ? stack_word(listing, g, sp) : 0;
		sp += is_exact && go_arch_has_link ? 2 * WORD : 0;
	}
}

static const char *describe_wait(struct listing *listing, const struct parked *parked)
{
	char *text = listing->reason_texts[parked->reason];
	uint64_t string[2];

	if (parked->status == RUNNABLE || parked->status == PREEMPTED)
		return "runnable";
	if (!*text && listing->reasons &&
	    memory_read(listing->memory, listing->reasons + parked->reason * sizeof(string), string,
			sizeof(string)) &&
	    string[1] < MAX_REASON)
		memory_read(listing->memory, string[0], text, string[1]);
	return *text ? text : "waiting";
}

/* One that has run meanwhile is read again, unless it is on a thread by then. */
static int list_one(struct listing *listing, uint64_t address, struct roster *roster)
{
	struct traceback stack;
	struct parked before, after;
	int tries = 0, r;

	if (!read_parked(listing, address, &after))
		return 0;
	do {
		before = after;
		trace_back(listing, &before.g, &stack);
		if (!read_parked(listing, address, &after))
			return 0;
	} while (memcmp(&before, &after, sizeof(before)) != 0 && ++tries < TRIES);
	r = roster_add_task(roster,
			    &(struct roster_task){.kind = "goroutine",
						  .id = after.id,
						  .waiting = describe_wait(listing, &after)});
	if (r == 0)
		roster_end_task(roster, tries < TRIES ? stack.end : STACKD_END_RUNTIME_UNREADABLE);
	for (size_t i = 0; r == 0 && tries < TRIES && i < stack.count; i++)
		r = roster_add_frame(roster, listing->bias + stack.returns[i]);
	return r;
}

static int list_goroutines(void *state, const struct memory *memory,
			   const struct inspected_process *process, struct roster *roster)
{
	const struct go_info *info = (const struct go_info *)process->info->data;
	struct listing *listing = state;
	struct buffer *bytes = &listing->table_bytes;
	uint64_t some[512];
	int r = 0;

	listing->memory = memory;
	listing->info = info;
	listing->bias = process->bias;
	if (info->table.size > GO_MAX_TABLE_SIZE ||
	    array_reserve(&bytes->data, &bytes->capacity, info->table.size, 1) < 0 ||
	    !memory_read(memory, process->bias + info->table.start, bytes->data,
			 info->table.size) ||
	    !pclntab_parse((struct bytes){bytes->data, info->table.size}, info->text,
			   &listing->table))
		return -EIO;
	search_variables(listing, info->bss);
	search_variables(listing, info->data);
	for (uint64_t at = 0; r == 0 && at < listing->all.length; at += ARRAY_SIZE(some)) {
		size_t count = MIN(listing->all.length - at, ARRAY_SIZE(some));

		r = roster_go_on(roster);
		if (r == 0 &&
		    !memory_read(memory, listing->all.data + at * WORD, some, count * WORD))
			r = -EIO;
		for (size_t i = 0; r == 0 && i < count; i++)
			r = list_one(listing, some[i], roster);
	}
	return listing->all.length ? r : -ENOENT;
}

static void *open_listing(const struct inspected_process *process UNUSED)
{
	return calloc(1, sizeof(struct listing));
}

static size_t listing_size(const void *state)
{
	return sizeof(struct listing) + ((const struct listing *)state)->table_bytes.capacity;
}

static void close_listing(void *state)
{
	buffer_release(&((struct listing *)state)->table_bytes);
	free(state);
}

/* Go's frames are named from its file, so this is never asked for a name. */
const struct inspector go_inspector = {
	.open = open_listing,
	.list_threads = list_goroutines,
	.size = listing_size,
	.close = close_listing,
};
