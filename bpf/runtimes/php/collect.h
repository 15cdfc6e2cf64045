/*
 * Copies the chain of PHP frames into the capture, as layout.h describes. This follows
 * zend_fetch_debug_backtrace() in PHP's Zend/zend_builtin_functions.c.
 */
#pragma once

#include "bpf/runtimes/php/function.h"

#include ARCH_FILE(executor.h)

#define PHP_MAX_DELEGATING (sizeof(((struct collection *)0)->memory) / sizeof(__u64))

/* What the collector's loop is given. Nothing in it changes. */
struct php_loop {
	struct collection *collection;
	struct php_work *work;
	const struct attachment *attachment;
};

static __always_inline bool php_has_instruction(const struct php_work *work, __u64 instruction)
{
	return instruction - work->instructions < work->instructions_size;
}

/*
 * The line of a frame of the function that was read last. Until that function first calls out, its
 * frame has the instruction of some earlier call.
 */
static __always_inline __u32 php_line(struct php_work *work, const struct php_layout *layout,
				      __u64 instruction)
{
	const __u8 *view;
	__u32 line;

	if (php_has_instruction(work, work->held_instruction))
		instruction = work->held_instruction;
	else if (instruction == work->globals + layout->globals_exception_instruction)
		instruction = read_user_word(work->globals + layout->globals_thrown_from);
	if (!php_has_instruction(work, instruction))
		return 0;
	view = interpreter_view(&work->shared, INTERPRETER_LINES,
				instruction + layout->instruction_line, sizeof(line));
	if (!view)
		work->untouched = instruction + layout->instruction_line;
	line = view ? *(const __u32 *)view : 0;
	return line < INTERPRETER_MARKER ? line : 0;
}

/* Adds a frame of the function that was read last. Returns false if the capture is full. */
GLOBAL_SUBPROG int php_add_frame(struct collection *collection, struct php_work *work,
				 const struct php_layout *layout, __u64 instruction)
{
	if (!collection || !work || !layout)
		return false;
	return interpreter_add_frame(
		collection, &work->shared, RUNTIME_NUMBER_php,
		work->type == PHP_BUILT_IN ? 0 : php_line(work, layout, instruction));
}

/*
 * Whether the innermost frame, of the function that was read last, may be in a built-in function
 * that has no frame. The JIT's code leaves the instruction of its last call behind, but holds the
 * frame.
 */
GLOBAL_SUBPROG int php_may_call_frameless(struct php_work *work, const struct php_layout *layout,
					  __u64 frame, __u64 instruction)
{
	const __u8 *code;

	if (!work || !layout || work->held_frame == frame ||
	    !php_has_instruction(work, instruction))
		return false;
	code = interpreter_view(&work->shared, INTERPRETER_LINES,
				instruction + layout->instruction_line + sizeof(__u32), 1);
	return code && (__u8)(*code - PHP_FIRST_FRAMELESS) < PHP_FRAMELESS_COUNT;
}

/* Generators lead to those that they delegate to, so their frames are found in reverse. */
static __always_inline __u32 php_follow_generator(struct collection *collection,
						  struct php_work *work,
						  const struct php_layout *layout)
{
	__u64 generator = work->generator, count = work->delegating;

	work->generator = read_user_word(generator + layout->generator_delegate);
	if (!work->generator) /* it is the one that runs */
		return WALK_RUNNING;
	if (count >= PHP_MAX_DELEGATING)
		return STACKD_END_MAX_DEPTH;
	ELEMENT(collection->memory, count) = read_user_word(generator + layout->generator_frame);
	work->delegating = count + 1;
	return WALK_RUNNING;
}

/*
 * zend_generator_resume() in PHP's Zend/zend_generators.c makes a generator's frame the innermost
 * just before it links it to its caller's. Such a frame has its generator in place of a result.
 */
static __always_inline bool php_is_unlinked(const struct php_work *work,
					    const struct php_layout *layout, __u64 frame,
					    __u64 result)
{
	return takes_samples && !work->is_past_first && !work->frame && result &&
	       read_user_word(result + layout->generator_frame) == frame;
}

/* Native code calls a built-in function without execute_ex(), as in a fiber or at shutdown. */
static __always_inline void php_end_without_call(struct collection *collection,
						 struct php_work *work)
{
	if (work->shared.in_group)
		interpreter_end_group(collection, &work->shared, INTERPRETER_NO_CALL);
}

/* Returns false if the capture is full. */
static __always_inline bool php_leave_fiber(struct collection *collection, struct php_work *work)
{
	/* In the innermost frame, a nameless function can also be a class's missing constructor. */
	if (!work->is_past_first || work->is_outside_fiber)
		return true;
	work->is_outside_fiber = true;
	php_end_without_call(collection, work);
	return interpreter_begin_group(collection, &work->shared, RUNTIME_NUMBER_php,
				       INTERPRETER_NO_CALL);
}

/* Takes the next frame. Returns WALK_RUNNING, or the enum stackd_end that says why not. */
static __always_inline __u32 php_follow(const struct php_loop *loop)
{
	const struct attachment *attachment = loop->attachment;
	struct collection *collection = loop->collection;
	struct php_work *work = loop->work;
	__u64 address, function, instruction, result;
	const struct php_layout *layout = &((const struct php_info *)attachment->info.data)->layout;
	bool is_delegating;
	const __u8 *frame;

	if (work->generator)
		return php_follow_generator(collection, work, layout);
	is_delegating = work->delegating;
	address = is_delegating ? ELEMENT(collection->memory, --work->delegating) : work->frame;
	if (!address)
		return is_delegating ? UNREADABLE_php_generator : STACKD_END_COMPLETE;
	frame = interpreter_view(&work->shared, INTERPRETER_KIND_FRAME, address, PHP_STRUCT_SIZE);
	if (!frame)
		return UNREADABLE_php_frame;
	if (!is_delegating)
		work->frame = INTERPRETER_FIELD(__u64, frame, layout->frame_previous);
	function = INTERPRETER_FIELD(__u64, frame, layout->frame_function);
	if (!function) {
		if (!is_delegating &&
		    INTERPRETER_FIELD(__u8, frame, layout->frame_flags) == PHP_IS_OBJECT)
			work->generator = INTERPRETER_FIELD(__u64, frame, layout->frame_this);
		return WALK_RUNNING;
	}
	instruction = INTERPRETER_FIELD(__u64, frame, layout->frame_instruction);
	result = INTERPRETER_FIELD(__u64, frame, layout->frame_result);
	work->is_top = INTERPRETER_FIELD(__u32, frame, layout->frame_flags) & layout->top_flag;
	work->is_delegating = is_delegating;
	if (php_is_unlinked(work, layout, address, result))
		return UNREADABLE_php_unlinked;
	if (function != work->function) {
		work->function = function;
		if (!php_read_function(collection, work, attachment))
			return UNREADABLE_php_function;
	}
	if (!work->type)
		return php_leave_fiber(collection, work) ? WALK_RUNNING : STACKD_END_MAX_DEPTH;
	/* Those that delegate stay in the group of the generator that runs. */
	if (!work->shared.in_group && !work->is_delegating &&
	    !interpreter_begin_group(collection, &work->shared, RUNTIME_NUMBER_php, 0))
		return STACKD_END_MAX_DEPTH;
	if (!php_add_frame(collection, work, layout, instruction))
		return STACKD_END_MAX_DEPTH;
	if (!work->is_past_first && work->type != PHP_BUILT_IN &&
	    !php_may_call_frameless(work, layout, address, instruction))
		php_words_of(collect_part(collection))->matcher = 0;
	work->is_past_first = true;
	work->held_instruction = 0;
	if (work->is_top && work->type != PHP_BUILT_IN && !work->is_outside_fiber)
		interpreter_end_group(collection, &work->shared, result);
	return WALK_RUNNING;
}

INTERPRETER_FOLLOW_STEP(php)

static __always_inline void php_read_registers(const struct collection *collection,
					       struct php_work *work,
					       const struct attachment *attachment)
{
	const struct runtime_range *eval = &attachment->info.ranges[0];
	const struct scratch *call =
		array_at(&scratch, collection->record.header.lane % STACKD_SLOTS_PER_CPU);

	if (!call)
		return;
	work->held_frame = call->walk.start.regs[PHP_REG_FRAME];
	/* Elsewhere the register may be in use for something else, or be behind the frame. */
	if (collection->pc - attachment->bias - eval->start < eval->size)
		work->held_instruction = call->walk.start.regs[PHP_REG_INSTRUCTION];
}

/*
 * Returns whether the globals can be read. As a function of its own, it takes no stack from the
 * loop's chain of calls.
 */
GLOBAL_SUBPROG int php_find_first_frame(struct collection *collection, struct php_work *work,
					const struct attachment *attachment)
{
	const struct php_info *info;

	if (!collection || !work || !attachment)
		return false;
	info = (const struct php_info *)attachment->info.data;
	*php_words_of(collect_part(collection)) = (struct php_words){
		.text = attachment->bias + info->text,
		.text_size = info->text_size,
		.dispatch = info->dispatch - info->text,
		.matcher = info->matcher_slot
				   ? read_user_word(attachment->bias + info->matcher_slot)
				   : 0};
	__builtin_memset(&work->globals, 0,
			 offsetof(struct php_work, instructions) -
				 offsetof(struct php_work, globals));
	work->globals = attachment->bias + info->globals;
	php_read_registers(collection, work, attachment);
	return read_user(&work->frame, sizeof(work->frame),
			 work->globals + info->layout.globals_frame);
}

GLOBAL_SUBPROG int php_collect(struct collection *collection, const struct attachment *attachment)
{
	struct php_loop loop = {.collection = collection, .attachment = attachment};
	struct php_work *work;

	if (!collection || !attachment)
		return 0;
	work = loop.work = interpreter_begin(collection, attachment->secret, true);
	if (!work || !php_find_first_frame(collection, work, attachment))
		return 0;
	bpf_loop(INTERPRETER_MAX_STEPS, php_follow_step, &loop, 0);
	if (work->shared.end == STACKD_END_COMPLETE)
		php_end_without_call(collection, work);
	if (work->untouched)
		interpreter_ask_for_page(collection, work->untouched);
	interpreter_finish(collection, &work->shared);
	return 0;
}
