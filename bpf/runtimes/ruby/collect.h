/*
 * Copies the running fiber's frames into the capture, as caller_locations shows them. There a C
 * function has the file and line of the nearest Ruby code that led to it, which is its *site*. This
 * follows vm_backtrace.c in Ruby.
 *
 * From 3.4 a rescue or ensure clause stands for its method's frame too, and some methods that are
 * written in Ruby pass for C functions. From 4.0 all of Ruby's own do, and what they call does not
 * show, up to the next site.
 */
#pragma once

#include "bpf/runtimes/interpreter/tls.h"
#include "bpf/runtimes/ruby/known.h"
#include "bpf/runtimes/ruby/tags.h"

static __always_inline bool ruby_is_since(const struct ruby_info *info, int major, int minor)
{
	return info->layout.version >= (__u32)RUBY_VERSION_OF(major, minor, 0);
}

static __always_inline bool ruby_file_is_internal(struct ruby_work *work)
{
	const struct interpreter_text *file = &work->shared.texts[INTERPRETER_FILE];
	const union {
		char text[16];
		__u64 words[2];
	} prefix = {"<internal:"};
	const __u32 size = sizeof("<internal:") - 1;

	work->copy[1] = 0;
	return file->size >= size && read_user(work->copy, size, file->data) &&
	       work->copy[0] == prefix.words[0] && work->copy[1] == prefix.words[1];
}

/* Makes the frame at `ahead` the site if it can be one. Returns false if it can't be read. */
static __always_inline bool ruby_try_site(struct ruby_work *work, const struct ruby_info *info)
{
	__u64 address = work->ahead > work->next ? work->ahead : work->next;

	work->ahead = address + info->layout.frame_size;
	if (address >= work->bottom) {
		interpreter_clear_text(&work->shared, INTERPRETER_FILE);
		work->site = address;
		work->line = 0;
		return true;
	}
	if (!ruby_read_frame(work, info, address))
		return false;
	if (work->frame.kind != RUBY_FRAME_IS_CODE)
		return true;
	if (!ruby_read_code(work, info))
		return false;
	if (ruby_read_text(work, info, INTERPRETER_FILE, work->code.path))
		work->file_is_internal = ruby_is_since(info, 4, 0) && ruby_file_is_internal(work);
	if (work->file_is_internal) {
		work->last_internal = address;
	} else if (!work->code.like_c) {
		work->site = address;
		work->line = ruby_find_line(work, info);
		work->site_lasts = ruby_lives_with_method(work, info);
	}
	return true;
}

/* Sets the name, scope and traits for `frame`. */
static __always_inline void ruby_describe(struct ruby_work *work, const struct ruby_info *info)
{
	const struct ruby_layout *layout = &info->layout;
	bool is_c = work->frame.kind == RUBY_FRAME_IS_C;
	__u64 name, owner = 0;

	if (!is_c && ruby_is_since(info, 3, 4))
		ruby_inherit_label(work, info);
	name = is_c ? 0 : work->code.label;
	work->shared.traits = RUBY_LABEL;
	work->method = 0;
	if (is_c || ruby_is_in_method(work, layout))
		ruby_find_method(work, info);
	if (work->method)
		owner = RUBY_WORD(work, layout->method_owner);
	if (work->method && work->frame.address != work->site) {
		ruby_name_id(work, info,
			     read_user_word(RUBY_WORD(work, layout->method_definition) +
					    layout->definition_id));
		name = work->id_name;
		work->shared.traits = 0;
	}
	ruby_read_text(work, info, INTERPRETER_NAME, name);
	ruby_find_scope(work, info, owner);
	ruby_read_text(work, info, INTERPRETER_SCOPE, work->scope);
	work->shared.traits |= work->is_singleton ? RUBY_SINGLETON : 0;
}

/* Whether `frame` is in a backtrace. Call it once for each. */
static __always_inline bool ruby_is_shown(struct ruby_work *work, const struct ruby_info *info)
{
	bool shown = work->frame.kind != RUBY_FRAME_IS_HIDDEN;

	if (work->frame.kind == RUBY_FRAME_IS_CODE && ruby_is_since(info, 3, 4)) {
		shown = !work->follows_rescue;
		work->follows_rescue = ruby_is_clause(work->code.type);
	}
	return shown && work->frame.address >= work->last_internal;
}

/* If the frame at `next` is cached, sets its tag and returns its line. Otherwise returns 0. */
static __always_inline __u32 ruby_look_up(struct ruby_work *work, const struct ruby_info *info)
{
	if (work->keyed == work->next)
		return 0;
	work->keyed = work->next;
	work->keyed_site = work->follows_rescue ? 0 : ruby_make_key(work, info);
	return work->keyed_site ? ruby_cache_get(work) : 0;
}

/* Adds the frame at `next`, which is in `frame`, if it is shown. Then moves on to its caller. */
static __always_inline __u32 ruby_pass(const struct ruby_loop *loop, bool shown, __u32 line)
{
	struct ruby_work *work = loop->work;

	if (shown &&
	    !interpreter_add_frame(loop->collection, &work->shared, RUNTIME_NUMBER_ruby, line))
		return STACKD_END_MAX_DEPTH;
	/* A group whose call has not begun yet stays with the next. */
	if (work->frame.ends_group && work->surplus > 0)
		work->surplus--;
	else if (work->frame.ends_group)
		work->shared.in_group = false;
	work->next += loop->info->layout.frame_size;
	return WALK_RUNNING;
}

/* Returns WALK_RUNNING, or the enum stackd_end that says why the frames end. */
static __always_inline __u32 ruby_follow(const struct ruby_loop *loop)
{
	const struct ruby_info *info = loop->info;
	struct ruby_work *work = loop->work;
	__u32 line;

	if (work->next >= work->bottom && work->surplus >= 0)
		return STACKD_END_COMPLETE;
	if (!work->shared.in_group)
		return ruby_begin_group(loop->collection, work, info) ? WALK_RUNNING
								      : STACKD_END_MAX_DEPTH;
	line = ruby_look_up(work, info);
	if (line)
		return ruby_read_frame(work, info, work->next) ? ruby_pass(loop, true, line)
							       : UNREADABLE_ruby_frame;
	if (work->site < work->next && !ruby_try_site(work, info))
		return UNREADABLE_ruby_call_site;
	if (work->site < work->next)
		return WALK_RUNNING;
	if (!ruby_read_frame(work, info, work->next) ||
	    (work->frame.kind == RUBY_FRAME_IS_CODE && !ruby_read_code(work, info)))
		return UNREADABLE_ruby_iseq;
	if (!ruby_is_shown(work, info))
		return ruby_pass(loop, false, 0);
	ruby_describe(work, info);
	interpreter_identify(loop->collection, &work->shared, loop->attachment);
	ruby_cache_put(work);
	return ruby_pass(loop, true, work->line);
}

INTERPRETER_FOLLOW_STEP(ruby)

/*
 * Sets `next`, `bottom` and `vm_tag`, which stay 0 where no Ruby runs. Returns false if the context
 * is not valid.
 */
static __always_inline bool ruby_read_context(struct ruby_work *work, const struct ruby_info *info)
{
	const struct ruby_layout *layout = &info->layout;
	__u64 context = interpreter_read_tls(&info->context, work->bias, info->uses_glibc), stack,
	      size;

	if (!context)
		return true;
	if (!read_user(work->copy, RUBY_OBJECT_SIZE, context))
		return false;
	stack = RUBY_WORD(work, layout->context_stack);
	size = RUBY_WORD(work, layout->context_stack_size) * sizeof(__u64);
	/* A thread or fiber that is starting or ending. */
	if (!stack || !RUBY_WORD(work, layout->context_frame))
		return true;
	work->next = RUBY_WORD(work, layout->context_frame);
	work->bottom = stack + size - layout->frame_size;
	work->vm_tag = RUBY_WORD(work, layout->context_tag);
	return work->next - stack <= size;
}

/*
 * YJIT reserves one range for all its code, and first writes the exit to the interpreter: in 3.1 at
 * the start, and later 8 KiB in. An option sets the size, which is kept in no known place, so this
 * takes the series' least default.
 */
static __always_inline void ruby_locate_jit(struct capture_part *part, const struct ruby_info *info,
					    __u64 exit)
{
	__u64 before = 0, size = 256 << 20;

	if (ruby_is_since(info, 3, 2)) {
		before = 8 << 10;
		size = ruby_is_since(info, 3, 4) ? 128 << 20 : 48 << 20;
	}
	part->words[RUBY_WORD_JIT_START] = exit - exit % WALK_PAGE_SIZE - before;
	part->words[RUBY_WORD_JIT_SIZE] = exit ? size : 0;
}

GLOBAL_SUBPROG int ruby_collect(struct collection *collection, const struct attachment *attachment)
{
	struct ruby_loop loop = {.collection = collection, .attachment = attachment};
	struct capture_part *part;

	if (!collection || !attachment)
		return 0;
	loop.info = (const struct ruby_info *)attachment->info.data;
	loop.work = interpreter_begin(collection, attachment->secret, false);
	if (!loop.work)
		return 0;
	__builtin_memset(&loop.work->bias, 0,
			 offsetof(struct ruby_work, copy) - offsetof(struct ruby_work, bias));
	loop.work->bias = attachment->bias;
	part = collect_part(collection);
	part->words[RUBY_WORD_TEXT_START] = attachment->bias + loop.info->text_start;
	part->words[RUBY_WORD_TEXT_SIZE] = loop.info->text_size;
	part->words[RUBY_WORD_EXEC_RESUME] = attachment->bias + loop.info->exec_resume;
	if (!ruby_read_context(loop.work, loop.info) || !ruby_count_groups(&loop))
		return 0;
	ruby_locate_jit(part, loop.info, loop.work->jit_exit);
	ruby_begin_keys(loop.work, attachment);
	bpf_loop(RUBY_MAX_FRAMES, ruby_follow_step, &loop, 0);
	if (loop.work->shared.end == WALK_RUNNING)
		loop.work->shared.end = STACKD_END_MAX_DEPTH;
	interpreter_finish(collection, &loop.work->shared);
	return 0;
}
