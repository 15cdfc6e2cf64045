/* The collector's state, and how it gets from a zend_function to a tag. */
#pragma once

#include "bpf/runtimes/interpreter/groups.h"
#include "bpf/runtimes/php/layout.h"

/* ZEND_INTERNAL_FUNCTION, ZEND_USER_FUNCTION and ZEND_EVAL_CODE, in a function's first byte. */
#define PHP_BUILT_IN 1
#define PHP_USER_CODE 2
#define PHP_EVAL_CODE 4

/* Z_TYPE and GC_TYPE. */
#define PHP_TYPE_MASK 15
#define PHP_IS_STRING 6
#define PHP_IS_OBJECT 8

struct php_work {
	struct interpreter_work shared;
	__u64 globals;
	__u64 frame;		/* the next one of the chain */
	__u64 generator;	/* while it is not 0, the next one to look at for its delegate */
	__u64 delegating;	/* how many frames of generators wait in `collection->memory` */
	__u64 held_instruction; /* from the leaf's register, until the first frame is read */
	__u64 held_frame;	/* from the leaf's register, whatever that is in use for */
	__u64 untouched; /* a function or instruction: the JIT's code need not read its own */
	__u32 is_past_first, is_outside_fiber;
	/* Of the frame that is being read. The verifier would follow each value of a local. */
	__u32 is_delegating, is_top;

	/* The function that was read last. */
	__u32 type;
	__u64 function, class;
	__u64 instructions, instructions_size;
};

_Static_assert(sizeof(struct php_work) <= sizeof(struct interpreter_scratch), "it fits");
_Static_assert(PHP_STRUCT_SIZE <= INTERPRETER_STRUCT_SIZE, "every field is in reach");

/*
 * Leaves a string to the daemon unless its `last` byte is resident too, and returns whether it has.
 * A forked worker has only those pages of opcache's memory that it has touched.
 */
GLOBAL_SUBPROG int php_leave_string(struct interpreter_work *work, __u64 field, __u64 data,
				    __u64 last)
{
	if (!work || (last && read_user(work->overrun, 1, last)))
		return false;
	interpreter_leave_text(work, field, data, 0);
	return true;
}

/* Makes a zend_string a field. Returns whether it may be one. */
static __always_inline bool php_read_string(struct interpreter_work *work,
					    const struct php_layout *layout, __u64 field,
					    __u64 string)
{
	__u64 data = string + layout->string_data, size, last;
	const __u8 *view;

	if (string && string == work->texts[field].object)
		return true;
	interpreter_clear_text(work, field);
	if (!string)
		return false;
	view = interpreter_view(work, field, string, PHP_STRUCT_SIZE);
	if (!view)
		return php_leave_string(work, field, data, 0);
	if ((INTERPRETER_FIELD(__u8, view, layout->string_type) & PHP_TYPE_MASK) != PHP_IS_STRING)
		return false;
	size = INTERPRETER_FIELD(__u64, view, layout->string_length);
	last = data + (size < INTERPRETER_MAX_TEXT ? size : INTERPRETER_MAX_TEXT);
	if ((string ^ last) >= WALK_PAGE_SIZE && php_leave_string(work, field, data, last))
		return true;
	if (!interpreter_read_text(work, field, data, size))
		return false;
	work->texts[field].object = string;
	return true;
}

/* Sets the scope, which for a plain function is none. */
static __always_inline void php_read_class(struct php_work *work, const struct php_layout *layout,
					   __u64 class)
{
	const __u64 *name;

	if (class && class == work->class)
		return;
	work->class = 0;
	if (!class) {
		interpreter_clear_text(&work->shared, INTERPRETER_SCOPE);
		return;
	}
	/* A class is compiled just before its methods, so it is their neighbour. */
	name = (const __u64 *)interpreter_view(&work->shared, INTERPRETER_KIND_OTHER,
					       class + layout->class_name, sizeof(*name));
	if (name)
		php_read_string(&work->shared, layout, INTERPRETER_SCOPE, *name);
	else
		interpreter_leave_text(&work->shared, INTERPRETER_SCOPE, class + layout->class_name,
				       layout->string_data);
	work->class = class;
}

/*
 * Reads and identifies `function`, and returns whether there is one. A built-in function without a
 * name is a fiber's placeholder, and gets the type 0.
 */
static __always_inline bool php_read_function(struct collection *collection, struct php_work *work,
					      const struct attachment *attachment)
{
	const struct php_layout *layout = &((const struct php_info *)attachment->info.data)->layout;
	__u64 name, class, file = 0;
	const __u8 *view;

	view = interpreter_view(&work->shared, INTERPRETER_KIND_CODE, work->function,
				PHP_STRUCT_SIZE);
	if (!view) {
		work->untouched = work->function;
		return false;
	}
	work->type = view[0];
	name = INTERPRETER_FIELD(__u64, view, layout->function_name);
	class = INTERPRETER_FIELD(__u64, view, layout->function_class);
	if (work->type == PHP_USER_CODE || work->type == PHP_EVAL_CODE) {
		file = INTERPRETER_FIELD(__u64, view, layout->function_file);
		if (!file)
			work->untouched = work->function + layout->function_file;
		work->instructions = INTERPRETER_FIELD(__u64, view, layout->function_instructions);
		work->instructions_size = (__u64)layout->instruction_size *
					  INTERPRETER_FIELD(__u32, view, layout->function_count);
	} else if (work->type != PHP_BUILT_IN) {
		return false;
	} else if (!name) {
		work->type = 0;
		return true;
	}
	work->shared.traits = !name ? PHP_TOP_LEVEL : class ? PHP_METHOD : 0;
	php_read_class(work, layout, name ? class : 0);
	php_read_string(&work->shared, layout, INTERPRETER_NAME, name);
	php_read_string(&work->shared, layout, INTERPRETER_FILE, file);
	interpreter_identify(collection, &work->shared, attachment);
	return true;
}
