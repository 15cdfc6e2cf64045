#include "daemon/worker/runtimes/python/awaits.h"

#include "daemon/worker/runtimes/python/lines.h"

#define MAX_LINKS 2048

#define OWNED_BY_GENERATOR 1

/* The low bits of a reference in a frame. Both are set in a number. See pycore_stackref.h. */
#define REFERENCE_TAG 3ULL

/* PyFrameState in pycore_frame.h has these in a row. Only 3.15 has the fourth. */
enum {
	CREATED,
	YIELDED,
	AWAITING,
	AWAITING_LOCKED
};
#define CREATED_IN_3_14 (-3)

struct noted {
	uint64_t address, size, value;
};

struct chain_frame {
	uint64_t code, tag;
	uint32_t detail;
};

enum link {
	LINK_UNKNOWN,
	LINK_FRAME,
	LINK_WRAPPER,
	LINK_FUTURE
};

/* A wrapper has what it wraps as its first member. */
static const struct {
	const char *type;
	enum link link;
} links[] = {
	{"coroutine", LINK_FRAME},
	{"generator", LINK_FRAME},
	{"async_generator", LINK_FRAME},
	{"async_generator_asend", LINK_WRAPPER},
	{"async_generator_athrow", LINK_WRAPPER},
	{"anext_awaitable", LINK_WRAPPER},
	{"coroutine_wrapper", LINK_WRAPPER},
	{"_asyncio.FutureIter", LINK_FUTURE},
};

void python_chain_reset(struct python_chain *chain)
{
	chain->noted.size = chain->frames.size = 0;
	chain->has_failed = false;
}

uint64_t python_chain_note(struct python_chain *chain, uint64_t address, size_t size)
{
	struct noted noted = {address, size, 0};

	if (!memory_read(&chain->heap->recent.memory, address, &noted.value, size) ||
	    buffer_append(&chain->noted, &noted, sizeof(noted)) < 0)
		chain->has_failed = true;
	return noted.value;
}

static uint64_t note_word(struct python_chain *chain, uint64_t address)
{
	return python_chain_note(chain, address, PYTHON_WORD);
}

static enum link link_of(struct python_chain *chain, uint64_t object)
{
	char name[PYTHON_MAX_TYPE_NAME];

	python_type_name(chain->heap, note_word(chain, object + chain->heap->layout.object_type),
			 name);
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (strcmp(name, links[i].type) == 0)
			return links[i].link;
	}
	return LINK_UNKNOWN;
}

/* Returns one of the four states, or a negative number if it runs or has ended. */
static int state_of(struct python_chain *chain, uint64_t generator)
{
	const struct python_heap_layout *more = &chain->heap->more;
	uint8_t state = python_chain_note(chain, generator + more->generator_state, 1);

	if (more->version >> 16 > 0x030e)
		return state <= AWAITING_LOCKED ? state : -1;
	state -= CREATED_IN_3_14;
	return state <= AWAITING ? state : -1;
}

static bool add_frame(struct python_chain *chain, uint64_t frame)
{
	const struct python_layout *layout = &chain->heap->layout;
	uint64_t code = note_word(chain, frame + layout->frame_code) & ~REFERENCE_TAG;
	uint64_t start = code + layout->code_size, copy = 0, index;
	struct chain_frame found = {.code = code};

	if (layout->frame_copy_index)
		copy = python_chain_note(chain, frame + layout->frame_copy_index, sizeof(uint32_t));
	if (copy) /* the copies follow their count */
		start = note_word(chain, note_word(chain, code + layout->code_copies) +
						 (1 + copy) * PYTHON_WORD);
	index = (note_word(chain, frame + layout->frame_instruction) - start) / 2;
	found.detail = index + 1;
	return index < PYTHON_NO_INSTRUCTION &&
	       python_chain_note(chain, frame + layout->frame_owner, 1) == OWNED_BY_GENERATOR &&
	       buffer_append(&chain->frames, &found, sizeof(found)) == 0;
}

/* It is on top of the frame's stack. From 3.15 a null or an index lies above it. */
static uint64_t awaited_by(struct python_chain *chain, uint64_t frame)
{
	uint64_t end = note_word(chain, frame + chain->heap->more.frame_stack);
	uint64_t top = note_word(chain, end - PYTHON_WORD);

	if (top <= REFERENCE_TAG || (top & REFERENCE_TAG) == REFERENCE_TAG)
		top = note_word(chain, end - 2 * PYTHON_WORD);
	return top & ~REFERENCE_TAG;
}

enum python_chain_state python_chain_follow(struct python_chain *chain, uint64_t coroutine)
{
	uint64_t object = coroutine;

	for (int i = 0; i < MAX_LINKS && !chain->has_failed; i++) {
		uint64_t frame = object + chain->heap->more.generator_frame;
		enum link link = link_of(chain, object);
		int state;

		if (link == LINK_WRAPPER) {
			object = note_word(chain, object + chain->heap->header);
			continue;
		}
		if (link != LINK_FRAME)
			return link == LINK_FUTURE ? PYTHON_CHAIN_WHOLE : PYTHON_CHAIN_PARTIAL;
		state = state_of(chain, object);
		if (state < 0 && !chain->frames.size)
			return PYTHON_CHAIN_RUNNING;
		if (state < 0 || !add_frame(chain, frame))
			break;
		if (state < AWAITING)
			return PYTHON_CHAIN_WHOLE;
		object = awaited_by(chain, frame);
	}
	return PYTHON_CHAIN_PARTIAL;
}

void python_chain_compare(struct python_chain *chain, bool backwards)
{
	const struct memory *memory = &chain->heap->recent.memory;
	const struct noted *all = (const void *)chain->noted.data;
	size_t count = chain->noted.size / sizeof(*all);

	for (size_t i = 0; i < count && !chain->has_failed; i++) {
		const struct noted *noted = &all[backwards ? count - 1 - i : i];
		uint64_t value = 0;

		chain->has_failed = !memory_read(memory, noted->address, &value, noted->size) ||
				    value != noted->value;
	}
}

void python_chain_load_code(struct python_chain *chain)
{
	struct chain_frame *frames = (void *)chain->frames.data;

	for (size_t i = 0; i < chain->frames.size / sizeof(*frames); i++)
		frames[i].tag = python_load_code(chain->heap, frames[i].code);
}

int python_chain_list(struct python_chain *chain, struct roster *roster)
{
	const struct chain_frame *frames = (const void *)chain->frames.data;
	struct python_heap *heap = chain->heap;
	int r = 0;

	for (size_t i = chain->frames.size / sizeof(*frames); r == 0 && i--;) {
		struct interpreter_code code;
		uint32_t line;

		if (!interpreter_store_find(&heap->codes, frames[i].tag, &code)) {
			roster_end_task(roster, STACKD_END_RUNTIME_UNREADABLE);
			break;
		}
		line = python_line_of(&code, frames[i].detail, heap->layout.minor);
		r = roster_add_named_frame(roster,
					   &(struct object_symbol){code.name, code.file, line});
	}
	return r;
}

void python_chain_release(struct python_chain *chain)
{
	buffer_release(&chain->noted);
	buffer_release(&chain->frames);
}
