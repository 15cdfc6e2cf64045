/* Copies the current thread's chain of Python frames into the capture, as layout.h describes. */
#pragma once

#include "bpf/runtimes/python/chains.h"
#include "bpf/runtimes/python/code.h"

/* From 3.14 a frame's reference to its code has flags in these bits. */
#define PYTHON_REFERENCE_FLAGS 3ULL

enum python_frame_kind {
	PYTHON_FRAME_UNREADABLE,
	PYTHON_FRAME_ENTRY,
	PYTHON_FRAME_NEW_CODE,
	PYTHON_FRAME_SAME_CODE, /* as the frame that was read before */
};

/* Reads `frame`, and moves on to its caller. Returns an enum python_frame_kind. */
static __always_inline int python_read_frame(struct python_work *work,
					     const struct python_info *info)
{
	const __u8 *frame = interpreter_view(&work->shared, INTERPRETER_KIND_FRAME,
					     work->chain.frame, PYTHON_STRUCT_SIZE);
	const struct python_layout *layout = &info->layout;
	__u64 code;

	if (!frame)
		return PYTHON_FRAME_UNREADABLE;
	work->chain.frame = INTERPRETER_FIELD(__u64, frame, layout->frame_previous);
	if (layout->entry_owner &&
	    INTERPRETER_FIELD(__u8, frame, layout->frame_owner) >= layout->entry_owner)
		return PYTHON_FRAME_ENTRY;
	work->instruction = INTERPRETER_FIELD(__u64, frame, layout->frame_instruction);
	work->copy_index =
		layout->code_copies ? INTERPRETER_FIELD(__u32, frame, layout->frame_copy_index) : 0;
	code = INTERPRETER_FIELD(__u64, frame, layout->frame_code) & ~PYTHON_REFERENCE_FLAGS;
	if (code && code == work->code)
		return PYTHON_FRAME_SAME_CODE;
	work->code = code;
	return PYTHON_FRAME_NEW_CODE;
}

/* The detail for the frame that was read last. An instruction has two bytes. */
static __always_inline __u32 python_detail(const struct python_work *work,
					   const struct python_layout *layout)
{
	__s64 offset = (__s32)work->instruction;
	__u64 detail;

	if (layout->minor == 10)
		offset *= 2;
	else if (work->copy_index) /* the copies follow their count */
		offset = work->instruction -
			 read_user_word(work->copies + (1 + work->copy_index) * sizeof(__u64));
	else if (layout->minor > 10)
		offset = work->instruction - (work->code + layout->code_size);
	detail = (offset >> 1) + 1;
	return detail < PYTHON_NO_INSTRUCTION ? detail : PYTHON_NO_INSTRUCTION;
}

/* Adds the frame that was read last. Returns false if the capture is full. */
static __always_inline bool python_add_frame(struct collection *collection,
					     struct python_work *work,
					     const struct python_info *info)
{
	/* From 3.13 a call of __init__ returns through code that no traceback shows. */
	if (!work->shared.first_line && work->shared.texts[INTERPRETER_NAME].object ==
						work->shared.texts[INTERPRETER_FILE].object)
		return true;
	return interpreter_add_frame(collection, &work->shared, RUNTIME_NUMBER_python,
				     python_detail(work, &info->layout));
}

/* Returns false if the capture is full. */
GLOBAL_SUBPROG int python_begin_group(struct collection *collection, struct python_work *work,
				      const struct python_info *info)
{
	__u64 address = 0;

	if (!collection || !work || !info)
		return false;
	if (info->layout.minor == 11) {
		address = work->chain.cframe;
		python_read_cframe(work, &info->layout, work->chain.outer_cframe);
	}
	return interpreter_begin_group(collection, &work->shared, RUNTIME_NUMBER_python, address);
}

/* Returns WALK_RUNNING, or the enum stackd_end that says why the chain ends. */
static __always_inline __u32 python_follow(const struct python_loop *loop)
{
	struct collection *collection = loop->collection;
	const struct python_info *info = loop->info;
	struct python_work *work = loop->work;
	__u64 address;
	int kind;

	if (!work->shared.in_group && work->chain_count > 1)
		python_switch_chain(work, info);
	address = work->chain.frame;
	if (!work->shared.in_group && !address)
		return STACKD_END_COMPLETE;
	if (!work->shared.in_group && !python_begin_group(collection, work, info))
		return STACKD_END_MAX_DEPTH;
	if (info->layout.minor == 11 && address == work->chain.cframe_frame) {
		work->shared.in_group = false;
		return WALK_RUNNING;
	}
	kind = python_read_frame(work, info);
	if (kind == PYTHON_FRAME_UNREADABLE)
		return UNREADABLE_python_frame;
	if (kind == PYTHON_FRAME_ENTRY) {
		/* A base frame is part of the thread's state. */
		if (address - work->chain.thread < WALK_PAGE_SIZE &&
		    collection->capture.frame_count == work->shared.marker + 1)
			collection->capture.frame_count--;
		interpreter_end_group(collection, &work->shared, address);
		return WALK_RUNNING;
	}
	if (kind == PYTHON_FRAME_NEW_CODE) {
		if (!python_read_code(work, info))
			return UNREADABLE_python_code;
		interpreter_identify(collection, &work->shared, loop->attachment);
	}
	work->shared.in_group = info->layout.minor > 10;
	return python_add_frame(collection, work, info) ? WALK_RUNNING : STACKD_END_MAX_DEPTH;
}

INTERPRETER_FOLLOW_STEP(python)

GLOBAL_SUBPROG int python_collect(struct collection *collection,
				  const struct attachment *attachment)
{
	struct python_loop loop = {.collection = collection, .attachment = attachment};

	if (!collection || !attachment)
		return 0;
	loop.info = (const struct python_info *)attachment->info.data;
	loop.work =
		interpreter_begin(collection, attachment->secret, loop.info->layout.minor <= 10);
	if (!loop.work || !python_find_frames(&loop))
		return 0;
	collect_part(collection)->words[PYTHON_WORD_HAS_THREAD] = true;
	loop.work->code = 0;
	loop.work->code_type = attachment->bias + loop.info->code_type;
	bpf_loop(INTERPRETER_MAX_STEPS, python_follow_step, &loop, 0);
	/* Unfinished, the frames stay, and the thread's state counts as unreadable. */
	if (!loop.work->is_unsure || loop.work->shared.end != STACKD_END_COMPLETE)
		interpreter_finish(collection, &loop.work->shared);
	return 0;
}
