/* The state of a walk through V8's frames, and how it reads V8's objects. */
#pragma once

#include "bpf/runtimes/core/collection.h"
#include "bpf/runtimes/v8/layout.h"

#define V8_NO_OBJECT 0xffff /* in place of an instance type */
#define V8_KNOWN_MAPS 64
#define V8_MAX_TASKS 32

/* From a frame's lowest slot of interest to the function that a builtin in C++ was called as. */
#define V8_FRAME_SLOTS 9
#define V8_SLOT(v8, offset) ((v8)->slots[((offset) - V8_FRAME_OFFSET) / V8_WORD])

/* A SharedFunctionInfo's first field. */
#define V8_SHARED_DATA 8

/* A copy of an object for each of these can be held at a time. */
enum v8_view {
	V8_VIEW_SHARED,
	V8_VIEW_SCRIPT,
	V8_VIEW_BYTECODE,
	V8_VIEW_CODE,
	V8_VIEW_DATA,
	V8_VIEW_OTHER,
	V8_VIEWS,
};

/* What a link register holds at an interrupted pc. */
enum v8_link {
	V8_LINK_STALE,	   /* nothing of use, or there is no such register */
	V8_LINK_UNCERTAIN, /* the return address, if the code has no frame */
	V8_LINK_LIVE,	   /* the return address, and the frame pointer is the caller's */
};

/* Something that is still to be sent. See tasks.h. */
struct v8_task {
	struct v8_symbol_record record;
	__u64 object;
	__u32 from; /* the first character of a string that is wanted, or the next literal */
	__u32 action;
	__u32 literal_count, translated; /* for V8_SEND_BUILTINS */
};

struct v8_work {
	struct v8_layout layout;
	__u64 thread;		/* stands for the isolate, within which V8's numbers are unique */
	__u64 attachment_key;	/* the module and its generation */
	__s64 budget;		/* see v8_spend() */
	__u64 cache_key;	/* the process's */
	struct mapping mapping; /* a result, for which the BPF stack has no room */

	/* The frame at the frame pointer. Slots below `top` are 0. */
	__u64 slots[V8_FRAME_SLOTS];
	__u64 top;			/* the lowest word of the stack that has been written */
	__u64 link, link_state;		/* the link register or 0, and an enum v8_link */
	__u64 frame_tag, function_data; /* of its function */
	__u64 return_sp, return_pc;	/* into it, from code that has no frame; or an sp of 0 */
	__u64 instance;			/* of the WebAssembly at the pc */
	__u64 offset;			/* in the code at the pc, or in the bytecode */

	/* What v8_find_code() has found. */
	__u64 start, code, code_kind;
	__u64 page; /* that is in the collection's `memory` */

	/* What v8_identify() has found. */
	__u64 shared, function_tag, script, script_tag;
	__u64 unreadable;   /* why it failed: an object was not there */
	__u64 bytecode_tag; /* see v8_tag_bytecode() */

	struct v8_safepoints safepoints; /* of that code */
	__u64 safepoints_at;

	__u64 task_count;
	struct v8_task task, tasks[V8_MAX_TASKS];

	/* The types that we look for have maps that never move. */
	struct v8_known_map {
		__u64 key, type;
	} maps[V8_KNOWN_MAPS];
	__u64 views[V8_VIEWS][V8_VIEW_SIZE / V8_WORD];
	__u8 overrun[V8_VIEW_SIZE]; /* only so that the verifier sees every copy fit */
};

ARRAY_MAP(v8_works, BPF_MAP_TYPE_PERCPU_ARRAY, 0, STACKD_SLOTS_PER_CPU, struct v8_work);

/* Whatever the heap holds, a walk does a bounded amount of work. A unit is about a nanosecond. */
#define V8_BUDGET 4000000
#define V8_COST_OF_READ 100

static __always_inline bool v8_spend(struct v8_work *v8, __s64 cost)
{
	v8->budget -= cost;
	return v8->budget > 0;
}

static __always_inline __u64 v8_word(const struct v8_work *v8, enum v8_view view, __u64 offset)
{
	return ELEMENT(v8->views[view], offset / V8_WORD);
}

static __always_inline __u32 v8_half(const struct v8_work *v8, enum v8_view view, __u64 offset)
{
	return v8_word(v8, view, offset) >> (offset & 4) * 8;
}

static __always_inline __u32 v8_integer(const struct v8_work *v8, enum v8_view view, __u64 offset)
{
	return v8_word(v8, view, offset) >> V8_SMALL_INTEGER_SHIFT;
}

static __always_inline __u64 v8_field(__u64 object, __u64 offset)
{
	return read_user_word(object - V8_OBJECT_TAG + offset);
}

static __always_inline __u32 v8_string_length(__u64 string)
{
	return v8_field(string, V8_WORD) >> 32;
}

/* Of any array but bytecode, whose length is always a small integer. */
static __always_inline __u32 v8_array_length(const struct v8_work *v8, __u64 array)
{
	return v8_field(array, V8_ARRAY_LENGTH) >> v8->layout.length_shift % 64;
}

/* The same for one that is loaded. */
static __always_inline __u32 v8_length(const struct v8_work *v8, enum v8_view view)
{
	return v8_word(v8, view, V8_ARRAY_LENGTH) >> v8->layout.length_shift % 64;
}

/* A failed read is slow, so what can't be an address is not tried. */
static __always_inline bool v8_is_object(__u64 word)
{
	return word % V8_WORD == V8_OBJECT_TAG && word >> 16 && !(word >> 56);
}

/*
 * Copies the start of an object, and returns its type. The garbage collector replaces the map of an
 * object that it has moved by the new address, but leaves the rest until all pointers are updated.
 */
GLOBAL_SUBPROG int v8_load(struct v8_work *v8, __u64 view, __u64 object)
{
	__u64 address = object - V8_OBJECT_TAG, size = -address % WALK_PAGE_SIZE, map;
	struct v8_known_map *known;
	__u8 *copy;

	if (!v8 || view >= V8_VIEWS || !v8_is_object(object))
		return V8_NO_OBJECT;
	copy = (__u8 *)ELEMENT(v8->views, view);
	if (size && size < V8_VIEW_SIZE) {
		size = wrap(size, V8_VIEW_SIZE);
		/* The next page may be absent, if the object is shorter. */
		read_user(copy, size, address);
		read_user(copy + size, wrap(V8_VIEW_SIZE - size, V8_VIEW_SIZE), address + size);
	} else {
		read_user(copy, V8_VIEW_SIZE, address);
	}
	map = *(__u64 *)copy;
	if (v8_is_object(map + V8_OBJECT_TAG))
		map = read_user_word(map);
	if (!v8_is_object(map))
		return V8_NO_OBJECT;
	known = &v8->maps[wrap(tag_mix(0, map), V8_KNOWN_MAPS)];
	if (known->key != (map ^ v8->thread)) {
		/* Machine code has pointers to other objects. Only a map's map is its own. */
		__u64 meta = v8_field(map, 0);

		if (!v8_is_object(meta) || v8_field(meta, 0) != meta)
			return V8_NO_OBJECT;
		known->key = map ^ v8->thread;
		known->type = v8_field(map, V8_MAP_TYPE);
	}
	return (__u16)known->type;
}

static __always_inline bool v8_load_bytes(struct v8_work *v8, __u64 array)
{
	int type = v8_load(v8, V8_VIEW_OTHER, array);

	return type == v8->layout.bytes_type || type == v8->layout.trusted_bytes_type;
}

/* A DebugInfo stands between a function and its script while it is debugged, up to V8 11.3. */
#define V8_DEBUG_INFO_SCRIPT 24

/* Returns the object's type, and sets the tag if it is a script. Callers often share theirs. */
static __always_inline int v8_load_script(struct v8_work *v8, __u64 script)
{
	__u64 number, source;
	int type;

	if (script && script == v8->script)
		return v8->layout.script_type;
	v8->script = 0;
	type = v8_load(v8, V8_VIEW_SCRIPT, script);
	if (type == v8->layout.debug_info_type)
		type = v8_load(v8, V8_VIEW_SCRIPT,
			       v8_word(v8, V8_VIEW_SCRIPT, V8_DEBUG_INFO_SCRIPT));
	if (type != v8->layout.script_type)
		return type;
	number = v8_integer(v8, V8_VIEW_SCRIPT, v8->layout.script_number);
	source = v8_word(v8, V8_VIEW_SCRIPT, v8->layout.script_source);
	/* A script that a debugger has edited keeps its number. */
	v8->script_tag = tag_mix(v8->thread, number << 32 | v8_string_length(source));
	v8->script = script;
	return type;
}

/*
 * Loads a SharedFunctionInfo and its script, and sets their tags. A builtin has no script, and is
 * known by its name. Returns false for a builtin without one, for any other object, and for one
 * that can't be read, which sets `unreadable`.
 */
GLOBAL_SUBPROG int v8_identify(struct v8_work *v8, __u64 shared)
{
	__u64 name;
	int type;

	if (!v8)
		return false;
	type = v8_load(v8, V8_VIEW_SHARED, shared);
	v8->unreadable = type == V8_NO_OBJECT;
	if (type != v8->layout.shared_type)
		return false;
	v8->shared = shared;
	type = v8_load_script(v8, v8_word(v8, V8_VIEW_SHARED, v8->layout.shared_script));
	if (type == v8->layout.script_type) {
		v8->function_tag = tag_mix(v8->script_tag,
					   v8_half(v8, V8_VIEW_SHARED, v8->layout.shared_number));
		return true;
	}
	name = v8_word(v8, V8_VIEW_SHARED, v8->layout.shared_name);
	if (type != V8_NO_OBJECT) {
		/* A builtin that has no name has a small integer in its place. */
		if (!v8_is_object(name))
			return false;
		type = v8_load(v8, V8_VIEW_OTHER, name);
	}
	v8->unreadable = type == V8_NO_OBJECT;
	if (type >= V8_FIRST_NONSTRING)
		return false;
	v8->script_tag = 0;
	/* The word has the name's hash and length. */
	v8->function_tag =
		tag_mix(tag_mix(v8->thread, name), v8_word(v8, V8_VIEW_OTHER, V8_STRING_LENGTH));
	return v8_half(v8, V8_VIEW_OTHER, V8_STRING_LENGTH) != 0;
}

/* For the bytecode that was loaded last. `mapped` is whether it has positions. */
static __always_inline __u64 v8_bytecode_tag(const struct v8_work *v8, bool mapped)
{
	__u64 length = v8_integer(v8, V8_VIEW_BYTECODE, V8_ARRAY_LENGTH);

	return tag_mix(v8->function_tag, length << 1 | mapped);
}

/*
 * Loads bytecode of the function that was identified last, and sets its tag. Bytecode is the same
 * whenever it is compiled, but its positions may be added later.
 */
GLOBAL_SUBPROG int v8_tag_bytecode(struct v8_work *v8, __u64 bytecode)
{
	bool mapped;

	if (!v8 || v8_load(v8, V8_VIEW_BYTECODE, bytecode) != v8->layout.bytecode_type)
		return false;
	mapped = v8_load_bytes(v8, v8_word(v8, V8_VIEW_BYTECODE, v8->layout.bytecode_positions));
	v8->bytecode_tag = v8_bytecode_tag(v8, mapped);
	return true;
}
