/*
 * A short cut for a frame at a call in optimised code that has been recorded before. Its tag then
 * takes three reads of the heap in place of a dozen. The instructions at the pc show that the code
 * is still there, and the number that V8 gave it shows that it is the same.
 */
#pragma once

#include "code.h"

static __always_inline __u64 v8_call_key(const struct v8_work *v8, __u64 address)
{
	return v8_mix(v8_mix(v8_mix(v8->thread, v8->audience), address), walk_code_digest(address));
}

/* Of the optimised code whose DeoptimizationData was loaded last. */
static __always_inline __u64 v8_call_place(const struct v8_work *v8)
{
	return v8_word(v8, V8_VIEW_DATA, v8->layout.data_number) ^ v8->offset;
}

/* Sets `frame_tag` and `offset`, if it returns true. */
WALK_FUNCTION int v8_recall_call(struct v8_work *v8, __u64 address)
{
	__u64 tag, place;

	if (!v8 || !memo_get(v8->cache_key, v8_call_key(v8, address), &tag, &place))
		return false;
	v8->frame_tag = tag;
	/* The number is a small integer, which leaves the lower half to the offset. */
	v8->start = address - (__u32)place;
	return v8_load_code(v8, address) && v8_is_optimised(v8) &&
	       v8_load(v8, V8_VIEW_DATA, v8_word(v8, V8_VIEW_CODE, v8->layout.code_data)) !=
		       V8_NO_OBJECT &&
	       v8_call_place(v8) == place;
}

/* For the code that was found last, once the daemon has been told of its tag. */
WALK_FUNCTION int v8_keep_call(const struct v8_work *v8, __u64 tag)
{
	if (v8)
		memo_put(v8_call_key(v8, v8->start + v8->offset), tag, v8_call_place(v8));
	return 0;
}
