/*
 * The collector's state, and how it reads the interpreter's memory. Objects of one kind tend to be
 * neighbours, and a page costs about as much to copy as a word, so each kind has a window.
 */
#pragma once

#include "bpf/runtimes/collection.h"
#include "layout.h"

struct python_window {
	__u64 address;
	__u64 size;
	__u8 data[WALK_PAGE_SIZE + PYTHON_MAX_TEXT + sizeof(__u64)];
};

/* A field of a code object. */
struct python_text {
	__u64 object; /* the string or bytes object that the rest describes */
	__u64 data;
	__u64 size;
	__u64 hash;
	__u32 char_size;
};

/* The windows beside those of enum python_field. */
enum {
	PYTHON_WINDOW_CODE = PYTHON_FIELDS,
	PYTHON_WINDOW_FRAMES,
	PYTHON_WINDOWS,
};

struct python_work {
	__u64 self; /* the thread's pthread_t */
	__u64 interpreter, thread;
	__u64 frame;	/* the next one */
	__u64 cframe;	/* 3.11: the current group's */
	__u64 boundary; /* 3.11: the first frame of the next group */
	__u64 marker;	/* the index in the capture of the current group's marker */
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
	__u64 seed;	 /* for tags */
	struct python_window windows[PYTHON_WINDOWS];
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

/*
 * Copies the page of `address`. Whatever of `size` lies beyond it may be zeros, since a structure
 * can be shorter than PYTHON_STRUCT_SIZE and end where its mapping does.
 */
WALK_FUNCTION int python_fill(struct python_window *window, __u64 address, __u64 size)
{
	__u64 page = address & ~(__u64)(WALK_PAGE_SIZE - 1);
	__u64 beyond = address + size - page - WALK_PAGE_SIZE;

	if (!window)
		return false;
	window->size = 0;
	if (bpf_probe_read_user(window->data, WALK_PAGE_SIZE, (void *)page))
		return false;
	window->address = page;
	window->size = WALK_PAGE_SIZE;
	barrier_var(beyond);
	if (beyond <= PYTHON_MAX_TEXT) {
		bpf_probe_read_user(window->data + WALK_PAGE_SIZE, beyond,
				    (void *)(page + WALK_PAGE_SIZE));
		window->size += beyond;
	}
	return true;
}

/* A copy of up to PYTHON_MAX_TEXT bytes, which lasts until the window's next view, or NULL. */
static __always_inline const __u8 *python_view(struct python_window *window, __u64 address,
					       __u64 size)
{
	__u64 offset = address - window->address;

	if ((offset >= WALK_PAGE_SIZE || offset + size > window->size) &&
	    !python_fill(window, address, size))
		return NULL;
	return &window->data[address % WALK_PAGE_SIZE];
}

#define PYTHON_FIELD(type, view, offset) (*(const type *)&(view)[(offset) % PYTHON_STRUCT_SIZE])
