/* Reads a control frame, its iseq and its line. See vm_core.h and iseq.c in Ruby. */
#pragma once

#include "bpf/runtimes/ruby/objects.h"

/* Of blocks, clauses and evals. */
#define RUBY_MAX_NESTING 32

/* No version's control frame is larger. */
#define RUBY_FRAME_SIZE 64

/* Environments use the window of line tables, since Ruby's are not sent. */
#define RUBY_KIND_ENV INTERPRETER_LINES

/* Sets `frame`. Returns whether there is one at the address. */
GLOBAL_SUBPROG int ruby_read_frame(struct ruby_work *work, const struct ruby_info *info,
				   __u64 address)
{
	struct ruby_frame *frame;
	const __u8 *view;
	__u64 flags, type;

	if (!work || !info)
		return false;
	frame = &work->frame;
	if (frame->address == address)
		return true;
	view = interpreter_view(&work->shared, INTERPRETER_KIND_FRAME, address, RUBY_FRAME_SIZE);
	if (!view)
		return false;
	*frame = (struct ruby_frame){
		.pc = INTERPRETER_FIELD(__u64, view, info->layout.frame_pc),
		.iseq = INTERPRETER_FIELD(__u64, view, info->layout.frame_iseq),
		.env = INTERPRETER_FIELD(__u64, view, info->layout.frame_env),
		.jit_return = INTERPRETER_FIELD(__u64, view, info->layout.frame_jit_return)};
	view = interpreter_view(&work->shared, RUBY_KIND_ENV,
				frame->env - offsetof(struct ruby_env, flags),
				sizeof(struct ruby_env));
	if (!view)
		return false;
	frame->env_copy = INTERPRETER_FIELD(struct ruby_env, view, 0);
	flags = frame->env_copy.flags;
	type = flags & RUBY_FRAME_MASK;
	/* The flags pass for a small integer, which the garbage collector leaves alone. */
	if (!(flags & 1))
		return false;
	frame->address = address;
	if (type == RUBY_FRAME_CFUNC) {
		frame->kind = RUBY_FRAME_IS_C;
	} else if (type != RUBY_FRAME_IFUNC && type != RUBY_FRAME_DUMMY &&
		   (type != RUBY_FRAME_TOP || frame->pc)) {
		/* Other frames can lack a pc too: YJIT stores it only once it is needed. */
		frame->kind = RUBY_FRAME_IS_CODE;
		frame->ends_group = flags & RUBY_FRAME_FINISH;
	}
	return true;
}

/* Sets `code` for `frame`. Returns whether that has an iseq. */
GLOBAL_SUBPROG int ruby_read_code(struct ruby_work *work, const struct ruby_info *info)
{
	const struct ruby_layout *layout;
	const __u8 *view;
	__u64 body, path;

	if (!work || !info || !work->frame.iseq)
		return false;
	if (work->frame.iseq == work->code.iseq)
		return true;
	layout = &info->layout;
	view = interpreter_view(&work->shared, INTERPRETER_KIND_OTHER, work->frame.iseq,
				RUBY_OBJECT_SIZE);
	if (!view || (INTERPRETER_FIELD(__u64, view, 0) & RUBY_INTERNAL_MASK) != RUBY_INTERNAL_ISEQ)
		return false;
	body = INTERPRETER_FIELD(__u64, view, layout->iseq_body);
	view = interpreter_view(&work->shared, INTERPRETER_KIND_CODE, body,
				INTERPRETER_STRUCT_SIZE);
	if (!view)
		return false;
	work->code.iseq = work->frame.iseq;
	work->code.body = body;
	work->code.type = INTERPRETER_FIELD(__u32, view, layout->body_type);
	work->code.size = INTERPRETER_FIELD(__u32, view, layout->body_size);
	work->code.instructions = INTERPRETER_FIELD(__u64, view, layout->body_code);
	work->code.label = INTERPRETER_FIELD(__u64, view, layout->body_label);
	work->code.local = INTERPRETER_FIELD(__u64, view, layout->body_local);
	work->code.infos = INTERPRETER_FIELD(__u64, view, layout->body_infos);
	work->code.info_count = INTERPRETER_FIELD(__u32, view, layout->body_info_count);
	work->code.info_index = INTERPRETER_FIELD(__u64, view, layout->body_info_index);
	path = INTERPRETER_FIELD(__u64, view, layout->body_path);
	/* Where the real path is another, both are in an array. */
	if (path != work->code.paths)
		work->code.path = ruby_element(work, layout, path, 0) ?: path;
	work->code.paths = path;
	work->code.like_c =
		layout->attribute_like_c &&
		(read_user_word(body + layout->body_attributes) & layout->attribute_like_c);
	return true;
}

static __always_inline bool ruby_is_clause(__u32 type)
{
	return type == RUBY_CODE_RESCUE || type == RUBY_CODE_ENSURE;
}

/* Moves from an iseq's body to that of the code around it. Gives that one's type. */
static __always_inline __u32 ruby_read_parent(const struct ruby_layout *layout, __u64 *body)
{
	*body = read_user_word(read_user_word(*body + layout->body_parent) + layout->iseq_body);
	return read_user_word(*body + layout->body_type);
}

/* Gives a clause or an eval in `code` the label of what it is in. */
static __always_inline void ruby_inherit_label(struct ruby_work *work, const struct ruby_info *info)
{
	const struct ruby_layout *layout;
	__u64 body;
	__u32 type;

	layout = &info->layout;
	type = work->code.type;
	body = work->code.body;
	for (int i = 0; i < RUBY_MAX_NESTING && (ruby_is_clause(type) || type == RUBY_CODE_EVAL);
	     i++)
		type = ruby_read_parent(layout, &body);
	if (body && body != work->code.body)
		work->code.label = read_user_word(body + layout->body_label);
}

/* Whether `code` is a method, or lies within one. */
static __always_inline bool ruby_is_in_method(const struct ruby_work *work,
					      const struct ruby_layout *layout)
{
	__u64 body;

	if (work->code.local == work->code.iseq)
		return work->code.type == RUBY_CODE_METHOD;
	body = read_user_word(work->code.local + layout->iseq_body);
	return (__u32)read_user_word(body + layout->body_type) == RUBY_CODE_METHOD;
}

/*
 * iseq.c's index tells how many infos begin at or before a position. For the first positions it has
 * the counts themselves, nine to a word. For the rest it has a bit each, in blocks.
 */
#define RUBY_DIRECT_POSITIONS 54

struct ruby_index_block {
	__u64 count;	   /* before the block, in the low half */
	__u64 word_counts; /* within it and before each word but the first, in nine bits each */
	__u64 bits[8];
};

static __always_inline __u64 ruby_count_infos(__u64 index, __u64 position)
{
	const struct ruby_index_block *block;
	__u64 word, count;

	if (position < RUBY_DIRECT_POSITIONS)
		return read_user_word(index + position / 9 * sizeof(word)) >> (position % 9 * 7) &
		       0x7f;
	position -= RUBY_DIRECT_POSITIONS;
	block = (struct ruby_index_block *)(index + RUBY_DIRECT_POSITIONS / 9 * sizeof(word)) +
		position / 512;
	word = position % 512 / 64;
	count = (__u32)read_user_word((__u64)&block->count);
	if (word)
		count += read_user_word((__u64)&block->word_counts) >> ((word - 1) * 9) & 0x1ff;
	return count + __builtin_popcountll(read_user_word((__u64)&block->bits[word])
					    << (63 - position % 64));
}

/* The line of `frame` in `code`, or 0. */
GLOBAL_SUBPROG int ruby_find_line(const struct ruby_work *work, const struct ruby_info *info)
{
	__u64 position, count = 1;
	__u32 line;

	if (!work || !info)
		return 0;
	position = (work->frame.pc - work->code.instructions) / sizeof(__u64);
	if (position > work->code.size)
		return 0;
	/* The pc is past the instruction that runs. */
	if (work->code.info_count > 1)
		count = ruby_count_infos(work->code.info_index, position ? position - 1 : 0);
	if (count - 1 >= work->code.info_count)
		return 0;
	line = read_user_word(work->code.infos + (count - 1) * info->layout.info_size);
	return line < INTERPRETER_MARKER ? line : 0;
}
