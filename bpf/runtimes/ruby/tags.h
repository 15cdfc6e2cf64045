/*
 * Pairs the groups of frames with the rb_vm_tags of rb_vm_exec(), from the outermost on. At the
 * inner end they can differ: a group's first frame is pushed before the call, and popped before it
 * returns. See EC_PUSH_TAG in Ruby's eval_intern.h.
 */
#pragma once

#include "bpf/runtimes/ruby/frames.h"
#include "bpf/runtimes/ruby/jump_buffer.h"

/* Ruby's default stack holds about 12,000. */
#define RUBY_MAX_FRAMES 16384

/* Moves `vm_tag` outwards. Returns whether rb_vm_exec() has made the one that it was at. */
static __always_inline bool ruby_take_vm_tag(struct ruby_work *work, const struct ruby_info *info)
{
	__u64 tag = work->vm_tag, size = info->jump_buffer_size, previous;
	const __u8 *buffer = interpreter_view(&work->shared, INTERPRETER_KIND_OTHER,
					      tag + info->layout.tag_buffer,
					      size % RUBY_MAX_JUMP_BUFFER + sizeof(__u64));

	if (!buffer) {
		work->vm_tag = 0;
		return false;
	}
	previous = LOAD_AT(__u64, buffer, size % RUBY_MAX_JUMP_BUFFER);
	work->outermost_vm_tag = tag;
	work->vm_tag = previous > tag ? previous : 0;
	return ruby_exec_has_set((const __u64 *)buffer, tag, info, work->bias);
}

LOOP_CALLBACK(ruby_count_step, const struct ruby_loop *loop)
{
	struct ruby_work *work = loop->work;

	if (work->vm_tag) {
		work->surplus -= ruby_take_vm_tag(work, loop->info);
		return false;
	}
	if (work->ahead >= work->bottom || !ruby_read_frame(work, loop->info, work->ahead))
		return true;
	work->surplus += work->frame.ends_group != 0;
	work->jit_exit = work->frame.jit_return ?: work->jit_exit;
	work->ahead += loop->info->layout.frame_size;
	return false;
}

/* Sets `surplus`, `outermost_vm_tag` and `jit_exit`. Returns false if a frame can't be read. */
static __always_inline bool ruby_count_groups(struct ruby_loop *loop)
{
	struct ruby_work *work = loop->work;
	__u64 tag = work->vm_tag;

	work->ahead = work->next;
	if (bpf_loop(2 * RUBY_MAX_FRAMES, ruby_count_step, loop, 0) == 2 * RUBY_MAX_FRAMES)
		work->surplus = 0; /* as it nearly always is */
	else if (work->ahead < work->bottom)
		return false;
	work->vm_tag = tag;
	work->ahead = 0;
	return true;
}

/*
 * Takes a tag, and begins a group if it is the one for that. Returns false if the capture is full.
 * C functions that no Ruby code has called, as in an enumerator's fiber, go by the outermost tag.
 */
static __always_inline bool ruby_begin_group(struct collection *collection, struct ruby_work *work,
					     const struct ruby_info *info)
{
	__u64 address;

	address = work->vm_tag;
	if (address && !ruby_take_vm_tag(work, info))
		return true;
	if (!interpreter_begin_group(collection, &work->shared, RUNTIME_NUMBER_ruby,
				     address ?: work->outermost_vm_tag))
		return false;
	if (work->surplus < 0) {
		work->surplus++;
		work->shared.in_group = false;
	}
	return true;
}
