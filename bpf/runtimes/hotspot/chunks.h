/*
 * A virtual thread that resumes gets only its innermost frames back. The others stay in a list of
 * chunks on the Java heap, and a return barrier stands for them on the stack. Above that lies a
 * ContinuationEntry, in the frame that leads on to the carrier thread. See
 * src/hotspot/share/runtime/continuationEntry.hpp in OpenJDK.
 *
 * Frames in a chunk look as they do on a stack, but their pointers to each other count in words.
 */
#pragma once

#include "bpf/runtimes/hotspot/interpreted.h"

/* The VM's tables describe at most the first field of a ContinuationEntry. */
#define HOTSPOT_ENTRY_CONTINUATION (HOTSPOT_ENTRY_PARENT + 8)
#define HOTSPOT_ENTRY_IS_VIRTUAL (HOTSPOT_ENTRY_PARENT + 24)

/* Arguments of the outermost frame on the stack lie between it and the entry. */
#define HOTSPOT_MAX_ENTRY_DISTANCE 32

#define HOTSPOT_USUAL_FRAME 256 /* bytes that few frames exceed */

/* The words of the capture's part, which hold while its `state` is the sp of the barrier. */
enum {
	HOTSPOT_WORD_ENTRY,
	HOTSPOT_WORD_NEXT_CHUNK,
	HOTSPOT_WORD_SP,	    /* just above the return address into the next frame */
	HOTSPOT_WORD_UNEXTENDED_SP, /* where that frame starts, if it is a compiled one */
	HOTSPOT_WORD_END,
	HOTSPOT_WORD_HAS_FRAMES, /* the chunks so far had some */
};

/*
 * BPF can read a page of the older ZGC's heap only through a mapping by which the VM has touched
 * it. Gives an address's twin in the mapping that has `size` bytes from there, or else one byte.
 */
GLOBAL_SUBPROG __u64 hotspot_readable(const struct hotspot_vm *vm, __u64 address, __u64 size)
{
	__u64 mask, twin;
	__u8 byte;

	if (!vm || address <= HOTSPOT_LOST || vm->chunk.collector != HOTSPOT_OLDER_ZGC)
		return address;
	mask = hotspot_root(NULL, vm, vm->zgc.x_offset_mask);
	for (int i = 0; i < HOTSPOT_X_MAPPINGS; i++) {
		twin = (address & mask) | (mask + 1) << i;
		if (!read_user(&byte, sizeof(byte), twin))
			continue;
		address = twin;
		if (read_user(&byte, sizeof(byte), twin + size - 1))
			break;
	}
	return address;
}

GLOBAL_SUBPROG __u64 hotspot_read_reference(const struct hotspot_vm *vm, __u64 field)
{
	return vm && vm->chunk.oop_size ? hotspot_follow(NULL, vm, field) : 0;
}

/* `blob` is that of the entry's frame. Returns the entry's address, or 0. */
GLOBAL_SUBPROG __u64 hotspot_find_entry(struct scratch *work, const struct hotspot_step *step,
					const struct hotspot_vm *vm)
{
	if (!work || !step || !vm)
		return 0;
	for (__u64 i = 0; i < HOTSPOT_MAX_ENTRY_DISTANCE; i++) {
		__u64 entry = (work->walk.sp & -ARCH_CFA_ALIGN) + i * ARCH_CFA_ALIGN;
		__u64 top = entry + step->blob.frame_size - HOTSPOT_WORD;

		if ((__u32)hotspot_stack_word(work, entry + HOTSPOT_ENTRY_IS_VIRTUAL) <= 1 &&
		    hotspot_is_return(vm, hotspot_return_address(work, top)))
			return entry;
	}
	return 0;
}

/* Records the next frame of the current chunk. Returns whether there is one. */
GLOBAL_SUBPROG int hotspot_frozen_frame(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm, struct capture_part *part)
{
	__u64 *words, link, moved, pc, fp;

	if (!work || !step || !vm || !part)
		return false;
	words = part->words;
	link = words[HOTSPOT_WORD_SP] - HOTSPOT_RECORD;
	moved = hotspot_readable(vm, link, HOTSPOT_USUAL_FRAME) - link;
	link += moved;
	words[HOTSPOT_WORD_UNEXTENDED_SP] += moved;
	words[HOTSPOT_WORD_END] += moved;
	fp = link + hotspot_stack_word(work, link) * HOTSPOT_WORD;
	pc = hotspot_return_address(work, link + HOTSPOT_WORD);
	if (!hotspot_holds(&vm->interpreter, pc)) {
		if (!hotspot_find_blob(step, vm, pc) || !step->blob.frame_size)
			return false;
		if (step->blob.is_nmethod)
			hotspot_push_caller(work, step, vm, pc, words[HOTSPOT_WORD_UNEXTENDED_SP]);
		words[HOTSPOT_WORD_UNEXTENDED_SP] += step->blob.frame_size;
		words[HOTSPOT_WORD_SP] = words[HOTSPOT_WORD_UNEXTENDED_SP];
		return true;
	}
	if (fp <= link || !hotspot_push_interpreted(work, step, vm, fp))
		return false;
	words[HOTSPOT_WORD_SP] = fp + HOTSPOT_RECORD;
	/* The last frame's locals reach the chunk's end. */
	if (fp + (hotspot_stack_word(work, fp - HOTSPOT_SLOT_LOCALS) + 1) * HOTSPOT_WORD >=
	    words[HOTSPOT_WORD_END])
		words[HOTSPOT_WORD_SP] = words[HOTSPOT_WORD_END];
	words[HOTSPOT_WORD_UNEXTENDED_SP] =
		fp + hotspot_stack_word(work, fp - HOTSPOT_SLOT_SENDER_SP) * HOTSPOT_WORD;
	return true;
}

/* Returns whether it can be read. No object's header is zero. */
static __always_inline bool hotspot_open_chunk(const struct hotspot_vm *vm,
					       struct capture_part *part)
{
	const struct hotspot_chunk_layout *layout = &vm->chunk;
	__u64 chunk = hotspot_readable(vm, part->words[HOTSPOT_WORD_NEXT_CHUNK], layout->stack);
	__u64 stack = chunk + layout->stack;

	part->words[HOTSPOT_WORD_SP] =
		stack + (__u32)read_user_word(chunk + layout->sp) * HOTSPOT_WORD;
	part->words[HOTSPOT_WORD_UNEXTENDED_SP] = part->words[HOTSPOT_WORD_SP];
	part->words[HOTSPOT_WORD_END] =
		stack + (__u32)read_user_word(chunk + layout->bottom) * HOTSPOT_WORD;
	part->words[HOTSPOT_WORD_NEXT_CHUNK] = hotspot_read_reference(vm, chunk + layout->parent);
	return read_user_word(chunk);
}

/* Returns whether the entry was found. */
GLOBAL_SUBPROG int hotspot_open_continuation(struct scratch *work, struct hotspot_step *step,
					     const struct hotspot_vm *vm, struct capture_part *part)
{
	__u64 entry, continuation;

	if (!work || !step || !vm || !part ||
	    !hotspot_find_blob(step, vm, read_user_word(vm->chunk.entry_return)))
		return false;
	entry = hotspot_find_entry(work, step, vm);
	if (!entry)
		return false;
	continuation = hotspot_stack_word(work, entry + HOTSPOT_ENTRY_CONTINUATION);
	part->state = work->walk.sp;
	part->words[HOTSPOT_WORD_HAS_FRAMES] = false;
	part->words[HOTSPOT_WORD_ENTRY] = entry;
	part->words[HOTSPOT_WORD_SP] = part->words[HOTSPOT_WORD_END] = 0;
	part->words[HOTSPOT_WORD_NEXT_CHUNK] = hotspot_read_reference(
		vm, hotspot_readable(vm, continuation + vm->chunk.tail, HOTSPOT_WORD));
	return true;
}

/* Does one piece of the work at the barrier. Returns false if the walk can't go on. */
static __always_inline bool hotspot_barrier_step(struct scratch *work, struct hotspot_step *step,
						 const struct hotspot_vm *vm,
						 struct capture_part *part)
{
	__u64 *words = part->words;

	if (part->state != work->walk.sp)
		return hotspot_open_continuation(work, step, vm, part);
	if (words[HOTSPOT_WORD_SP] + HOTSPOT_RECORD < words[HOTSPOT_WORD_END]) {
		words[HOTSPOT_WORD_HAS_FRAMES] = true;
		if (hotspot_frozen_frame(work, step, vm, part))
			return true;
		walk_mark_incomplete(&work->walk, UNREADABLE_hotspot_chunk_frame);
	} else if (words[HOTSPOT_WORD_NEXT_CHUNK]) {
		if (hotspot_open_chunk(vm, part))
			return true;
		walk_mark_incomplete(&work->walk, UNREADABLE_hotspot_continuation);
	} else if (!words[HOTSPOT_WORD_HAS_FRAMES]) {
		walk_mark_incomplete(&work->walk, UNREADABLE_hotspot_empty_chunk);
	}
	part->state = 0;
	walk_advance(&work->walk, read_user_word(vm->chunk.entry_return), words[HOTSPOT_WORD_ENTRY],
		     FRAME_RETURN);
	return true;
}
