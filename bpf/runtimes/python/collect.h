/* Copies the current thread's chain of Python frames into the capture, as layout.h describes. */
#pragma once

#include "code.h"
#include "thread.h"

/* From 3.14 a frame's reference to its code has flags in these bits. */
#define PYTHON_REFERENCE_FLAGS 3ULL

#define PYTHON_CFRAME_SIZE 24

enum python_frame_kind {
	PYTHON_FRAME_UNREADABLE,
	PYTHON_FRAME_ENTRY,
	PYTHON_FRAME_NEW_CODE,
	PYTHON_FRAME_SAME_CODE, /* as the frame that was read before */
};

/* Reads `frame`, and moves on to its caller. Returns an enum python_frame_kind. */
static __always_inline int python_read_frame(struct python_work *work,
					     const struct python_facts *facts)
{
	const __u8 *frame = python_view(work, PYTHON_KIND_FRAME, work->frame, PYTHON_STRUCT_SIZE);
	const struct python_layout *layout = &facts->layout;
	__u64 code;

	if (!frame)
		return PYTHON_FRAME_UNREADABLE;
	work->frame = PYTHON_FIELD(__u64, frame, layout->frame_previous);
	if (layout->entry_owner &&
	    PYTHON_FIELD(__u8, frame, layout->frame_owner) >= layout->entry_owner)
		return PYTHON_FRAME_ENTRY;
	work->instruction = PYTHON_FIELD(__u64, frame, layout->frame_instruction);
	work->copy_index =
		layout->code_copies ? PYTHON_FIELD(__u32, frame, layout->frame_copy_index) : 0;
	code = PYTHON_FIELD(__u64, frame, layout->frame_code) & ~PYTHON_REFERENCE_FLAGS;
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
			 python_read(work->copies + (1 + work->copy_index) * sizeof(__u64));
	else if (layout->minor > 10)
		offset = work->instruction - (work->code + layout->code_size);
	detail = (offset >> 1) + 1;
	return detail < PYTHON_NO_INSTRUCTION ? detail : PYTHON_NO_INSTRUCTION;
}

/* Adds the frame that was read last. Returns false if the capture is full. */
static __always_inline bool python_add_frame(struct collection *collection,
					     struct python_work *work,
					     const struct python_facts *facts)
{
	/* From 3.13 a call of __init__ returns through code that no traceback shows. */
	if (!work->first_line && work->texts[PYTHON_NAME].object == work->texts[PYTHON_FILE].object)
		return true;
	return collect_frame(
		collection, work->tag,
		frame_flags(RUNTIME_NUMBER_python, python_detail(work, &facts->layout)));
}

static __always_inline void python_read_cframe(struct python_work *work,
					       const struct python_layout *layout, __u64 address)
{
	bpf_probe_read_user(work->copy, PYTHON_CFRAME_SIZE, (void *)address);
	work->cframe = address;
	work->cframe_frame = PYTHON_FIELD(__u64, work->copy, layout->cframe_frame);
	work->outer_cframe = PYTHON_FIELD(__u64, work->copy, layout->cframe_previous);
}

/* Returns false if the capture is full. */
WALK_FUNCTION int python_begin_group(struct collection *collection, struct python_work *work,
				     const struct python_facts *facts)
{
	__u64 address = 0;

	if (!collection || !work || !facts)
		return false;
	if (facts->layout.minor == 11) {
		address = work->cframe;
		python_read_cframe(work, &facts->layout, work->outer_cframe);
	}
	work->in_group = true;
	work->marker = collection->capture.frame_count;
	return collect_frame(collection, address,
			     frame_flags(RUNTIME_NUMBER_python, PYTHON_MARKER));
}

/* Returns WALK_RUNNING, or the enum stackd_end that says why the chain ends. */
static __always_inline __u32 python_follow(const struct python_loop *loop)
{
	struct collection *collection = loop->collection;
	const struct python_facts *facts = loop->facts;
	struct python_work *work = loop->work;
	__u64 address = work->frame;
	int kind;

	if (!work->in_group && !address)
		return STACKD_END_COMPLETE;
	if (!work->in_group && !python_begin_group(collection, work, facts))
		return STACKD_END_MAX_DEPTH;
	if (facts->layout.minor == 11 && address == work->cframe_frame) {
		work->in_group = false;
		return WALK_RUNNING;
	}
	kind = python_read_frame(work, facts);
	if (kind == PYTHON_FRAME_UNREADABLE)
		return STACKD_END_RUNTIME_UNREADABLE;
	if (kind == PYTHON_FRAME_ENTRY) {
		collection->capture.frames[work->marker % CAPTURE_MAX_FRAMES].ip = address;
		work->in_group = false;
		return WALK_RUNNING;
	}
	if (kind == PYTHON_FRAME_NEW_CODE) {
		if (!python_read_code(work, facts))
			return STACKD_END_RUNTIME_UNREADABLE;
		work->tag = python_tag(work, facts->key);
		if (!python_announce(collection, work, loop->attachment))
			work->tag = PYTHON_NO_TAG;
	}
	work->in_group = facts->layout.minor > 10;
	return python_add_frame(collection, work, facts) ? WALK_RUNNING : STACKD_END_MAX_DEPTH;
}

static long python_follow_step(__u32 index __attribute__((unused)), void *data)
{
	const struct python_loop *loop = data;

	loop->work->end = python_follow(loop);
	return loop->work->end != WALK_RUNNING;
}

static __always_inline void python_begin(struct python_work *work, const struct python_facts *facts,
					 __u64 bias)
{
	const struct python_layout *layout = &facts->layout;

	for (int i = 0; i < PYTHON_WINDOWS; i++)
		work->windows[i].end = 0;
	work->fills = 0;
	work->texts[PYTHON_FILE] = (struct python_text){0};
	work->code = 0;
	work->in_group = false;
	work->code_type = bias + facts->code_type;
	/* A process can change a name between its hash and its note. That must not reach others. */
	work->user = (__u32)bpf_get_current_uid_gid();
	work->frame = PYTHON_FIELD(__u64, work->copy, layout->thread_frame);
	if (layout->minor == 11 || layout->minor == 12) {
		python_read_cframe(work, layout, work->frame);
		work->frame = work->cframe_frame;
	}
}

WALK_FUNCTION int python_collect(struct collection *collection, const struct attachment *attachment)
{
	struct python_loop loop = {.collection = collection, .attachment = attachment};
	struct capture_part *part;

	if (!collection || !attachment)
		return 0;
	loop.facts = (const struct python_facts *)attachment->facts.data;
	loop.work = array_at(&python_works, collection->note.header.lane % STACKD_SLOTS_PER_CPU);
	part = collect_part(collection);
	part->words[PYTHON_WORD_END] = STACKD_END_RUNTIME_UNREADABLE;
	part->words[PYTHON_WORD_COUNTED] = loop.facts->layout.minor <= 10;
	if (!loop.work || !python_find_thread(&loop))
		return 0;
	python_begin(loop.work, loop.facts, attachment->bias);
	bpf_loop(2 * CAPTURE_MAX_FRAMES + 1, python_follow_step, &loop, 0);
	if (loop.work->end == STACKD_END_COMPLETE || loop.work->end == STACKD_END_MAX_DEPTH)
		part->words[PYTHON_WORD_END] = loop.work->end;
	else /* A group that doesn't lead to its call may be left over from one that has returned.
	      */
		collection->capture.frame_count = loop.work->marker;
	return 0;
}
