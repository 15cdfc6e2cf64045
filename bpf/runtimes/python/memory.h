/*
 * The collector's state, and how it reads the interpreter's memory. Objects of one kind tend to be
 * neighbours, and a page costs little more to copy than a word, so it reads through windows.
 */
#pragma once

#include "bpf/runtimes/collection.h"
#include "layout.h"

/* A stack that has needed this many pages is scattered, and the rest is read object by object. */
#define PYTHON_PAGE_FILLS 16

/* `data` stands for the page of `start`, and the beginning of the next. */
struct python_window {
	__u8 data[WALK_PAGE_SIZE + PYTHON_MAX_TEXT + sizeof(__u64)];
	__u64 start, end;
} __attribute__((aligned(64))); /* copies are faster so */

/* A field of a code object. */
struct python_text {
	__u64 object; /* the string or bytes object that the rest describes */
	__u64 data;
	__u64 size;
	__u64 hash;
	__u32 char_size;
};

/* The kinds of object beside those of enum python_field. */
enum {
	PYTHON_KIND_CODE = PYTHON_FIELDS,
	PYTHON_KIND_FRAME,
	PYTHON_KINDS,
};

/* With spares, since neighbours often alternate between two pages. */
#define PYTHON_WINDOWS (PYTHON_KINDS + 1)

struct python_work {
	__u64 self; /* the thread's pthread_t */
	__u64 interpreter, thread;
	__u64 frame;  /* the next one */
	__u64 cframe; /* 3.11 and 3.12: the one that was read last */
	__u64 outer_cframe;
	__u64 cframe_frame; /* within a group, that of the next: where this one ends */
	__u64 marker;	    /* the index in the capture of the current group's marker */
	__u32 in_group;
	__u32 end; /* for PYTHON_WORD_END */

	/* The frame that was read last, and its code object. */
	__u64 instruction;
	__u64 copy_index;
	__u64 code;
	__u64 copies;
	__u64 tag;
	__s32 first_line;
	struct python_text texts[PYTHON_FIELDS];

	__u64 code_type; /* its address in the process */
	__u64 user;
	__u8 copy[PYTHON_STRUCT_SIZE + sizeof(__u64)]; /* of the thread's state, or a _PyCFrame */
	__u64 fills, turn;
	__u64 recent[PYTHON_KINDS]; /* the window that each kind was last found in */
	struct python_window windows[PYTHON_WINDOWS];
	__u8 overrun[PYTHON_STRUCT_SIZE]; /* only so that the verifier sees every view fit */
};

_Static_assert(sizeof(struct python_work) <= 32768, "the most that a per-CPU value can hold");

ARRAY_MAP(python_works, BPF_MAP_TYPE_PERCPU_ARRAY, 0, STACKD_SLOTS_PER_CPU, struct python_work);

/* Gives 0 for what can't be read. */
static __always_inline __u64 python_read(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline bool python_window_holds(const struct python_window *window, __u64 address,
						__u64 size)
{
	return address >= window->start && address + size <= window->end &&
	       address / WALK_PAGE_SIZE == window->start / WALK_PAGE_SIZE;
}

/*
 * Copies from `start` to `end`. What lies in the next page may be zeros, since a structure can be
 * shorter than PYTHON_STRUCT_SIZE and end where its mapping does.
 */
static __always_inline bool python_fill(struct python_window *window, __u64 start, __u64 end)
{
	__u64 offset = start % WALK_PAGE_SIZE, size = end - start;
	__u64 beyond = offset + size - WALK_PAGE_SIZE;

	window->end = 0;
	barrier_var(beyond);
	if (beyond <= PYTHON_MAX_TEXT) {
		size -= beyond;
		if (beyond)
			bpf_probe_read_user(window->data + WALK_PAGE_SIZE, beyond,
					    (void *)(start + size));
	}
	barrier_var(size);
	/* Either a whole page or a short piece: the verifier needs to see that both fit. */
	if (size <= PYTHON_MAX_TEXT
		    ? bpf_probe_read_user(window->data + offset, size, (void *)start)
		    : bpf_probe_read_user(window->data, WALK_PAGE_SIZE, (void *)start))
		return false;
	window->start = start;
	window->end = end;
	return true;
}

/* The next window in turn, but none that is in use. A file's name is seldom read twice. */
static __always_inline __u64 python_free_window(struct python_work *work)
{
	__u64 used = 0;

	for (int kind = 0; kind < PYTHON_KINDS; kind++)
		used |= kind == PYTHON_FILE ? 0 : 1ULL << (work->recent[kind] % 64);
	for (int i = 0; i < PYTHON_WINDOWS && (used >> (++work->turn % PYTHON_WINDOWS) & 1); i++)
		continue;
	return work->turn % PYTHON_WINDOWS;
}

/* Makes `recent[kind]` a window that holds these bytes. Returns whether they can be read. */
WALK_FUNCTION int python_find_window(struct python_work *work, __u64 kind, __u64 address,
				     __u64 size)
{
	__u64 start = address, end = address + size, index;

	if (!work || kind >= PYTHON_KINDS)
		return false;
	for (index = 0; index < PYTHON_WINDOWS; index++) {
		if (python_window_holds(&work->windows[index], address, size)) {
			work->recent[kind] = index;
			return true;
		}
	}
	if (kind == PYTHON_KIND_FRAME || work->fills++ < PYTHON_PAGE_FILLS) {
		start &= ~(__u64)(WALK_PAGE_SIZE - 1);
		end = end > start + WALK_PAGE_SIZE ? end : start + WALK_PAGE_SIZE;
	}
	index = python_free_window(work);
	work->recent[kind] = index;
	barrier_var(index);
	return index < PYTHON_WINDOWS && python_fill(&work->windows[index], start, end);
}

/* A copy of up to PYTHON_MAX_TEXT bytes, which lasts until the next view, or NULL. */
static __always_inline const __u8 *python_view(struct python_work *work, __u64 kind, __u64 address,
					       __u64 size)
{
	__u64 index = work->recent[kind];

	if (index >= PYTHON_WINDOWS || !python_window_holds(&work->windows[index], address, size)) {
		if (!python_find_window(work, kind, address, size))
			return NULL;
		index = work->recent[kind];
	}
	barrier_var(index);
	return index < PYTHON_WINDOWS ? &work->windows[index].data[address % WALK_PAGE_SIZE] : NULL;
}

#define PYTHON_FIELD(type, view, offset) (*(const type *)&(view)[(offset) % PYTHON_STRUCT_SIZE])
