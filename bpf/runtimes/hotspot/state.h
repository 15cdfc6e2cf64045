/* What one step works with, and how it reads the process. Only for BPF. */
#pragma once

#include "bpf/runtimes/core/collection.h"
#include "bpf/runtimes/hotspot/references.h"
#include "bpf/runtimes/hotspot/scopes.h"
#include "bpf/tracer/window.h"
#include "bpf/unwind/walk.h"

#include ARCH_FILE(machine.h)

static __always_inline __u64 hotspot_peek(const void *memory __attribute__((unused)), __u64 address)
{
	return read_user_word(address);
}

LOOP_CALLBACK_ON(hotspot_take_piece, struct hotspot_method *method)
{
	__u64 offset = index * sizeof(method->piece), size = hotspot_open_piece(method, offset);

	if (!size || !read_user(method->piece, at_most(size, sizeof(method->piece)),
				method->tables + offset))
		return true;
	hotspot_hash_piece(method);
	return false;
}

static __always_inline void hotspot_hash_tables(const void *memory __attribute__((unused)),
						struct hotspot_method *method)
{
	bpf_loop(HOTSPOT_MAX_PIECES, hotspot_take_piece, &method, 0);
}

struct hotspot_blob {
	__u64 address, size, code, name;
	__u64 frame_size; /* in bytes, with the return address; 0 if it has no fixed one */
	__u32 is_nmethod;
};

/* The start of a StubCodeDesc. */
struct hotspot_routine {
	__u64 next, group, name, start, end;
};

struct hotspot_routine_search {
	__u64 pc, entry;
	struct hotspot_routine routine;
};

/* It lives in the collection's `memory`, for one step. */
struct hotspot_step {
	struct {
		__u64 pc, sp, fp;
	} caller;
	/* Registers of an interrupted frame, by their use in the interpreter. */
	__u64 method_register, bytecode;
	__u16 interrupted;
	__u16 is_whole; /* an nmethod's frame */
	__u32 guessed;	/* FRAME_GUESSED if the caller is */
	__u64 edge;	/* the offset that is recorded for an interrupted pc in an nmethod */
	__u64 segment;
	__u64 cache_key;	 /* the process's */
	__u64 attachment_key;	 /* the module and its generation */
	struct walk_frame frame; /* the one that the step has recorded; without flags if none */
	struct hotspot_blob blob;
	struct hotspot_routine_search search;
	struct hotspot_method method;
	__u8 block[HOTSPOT_BLOCK_VIEW + sizeof(__u64)];
	struct hotspot_machine machine;
	/* For a compiled frame that is new. */
	struct hotspot_scopes scopes;
	__u32 needs_site; /* even if the frame has been sent */
	__u64 site_count;
	struct hotspot_scope site[HOTSPOT_MAX_SCOPES];
};

_Static_assert(sizeof(struct hotspot_step) <= sizeof(((struct collection *)0)->memory), "it fits");

/*
 * Gives 0 for what can't be read. It never refills the stack window, since that call would exceed
 * the verifier's limit of eight frames.
 */
GLOBAL_SUBPROG __u64 hotspot_stack_word(struct scratch *work, __u64 address)
{
	__u64 word;

	if (!work)
		return 0;
	return window_read(work, address, &word) ? word : read_user_word(address);
}

/* A word in the library. Gives 0 if it has no such variable. */
static __always_inline __u32 hotspot_flags(enum hotspot_kind kind, __u32 tag)
{
	return frame_flags(RUNTIME_NUMBER_hotspot,
			   (tag & HOTSPOT_TAG_MASK) << HOTSPOT_KIND_BITS | kind);
}

GLOBAL_SUBPROG int hotspot_push(struct scratch *work, struct hotspot_step *step, __u64 ip,
				__u32 flags)
{
	if (!work || !step)
		return 0;
	step->frame.ip = ip;
	step->frame.flags = flags;
	walk_push(&work->walk, ip, work->walk.module, flags | (work->walk.flags & FRAME_GUESSED));
	return 0;
}
