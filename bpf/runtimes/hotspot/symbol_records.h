/*
 * Sends what names a frame, the first time that it is met. A method or an nmethod can't be freed
 * while it has a frame, so this is the one moment at which it is sure to be there. What can't be
 * read or sent now is tried again at its next frame, and meanwhile the worker reads the process.
 */
#pragma once

#include "bpf/runtimes/hotspot/state.h"

#define HOTSPOT_SENT_BUCKETS 8192

#define HOTSPOT_PIECE_SIZE \
	(sizeof(((struct raw_symbol_record *)0)->data) - sizeof(struct hotspot_symbol_record))
#define HOTSPOT_MAX_TEXTS (sizeof(struct hotspot_method_head) + HOTSPOT_TEXTS * HOTSPOT_MAX_TEXT)
#define HOTSPOT_FIRST_LINES (HOTSPOT_PIECE_SIZE - HOTSPOT_MAX_TEXTS)

ARRAY_MAP(hotspot_sent, BPF_MAP_TYPE_ARRAY, 0, HOTSPOT_SENT_BUCKETS, struct sent_bucket);

/* Returns whether a key's records had been sent. With `now`, it also marks them as sent. */
GLOBAL_SUBPROG int hotspot_was_sent(const struct hotspot_step *step, __u64 key, __u64 now)
{
	__u64 sent_marker = step ? tag_mix(key, step->attachment_key) : 0;
	struct sent_bucket *sent = array_at(&hotspot_sent, sent_marker % HOTSPOT_SENT_BUCKETS);

	if (!step || !sent)
		return false;
	if (sent_bucket_has_cached(sent, sent_marker, step->cache_key))
		return true;
	if (now)
		sent_bucket_add(sent, sent_marker);
	return false;
}

static __always_inline struct hotspot_symbol_record *hotspot_record(struct collection *collection)
{
	return (struct hotspot_symbol_record *)collection->record.data;
}

static __always_inline __u8 *hotspot_piece(struct collection *collection)
{
	return collection->record.data + sizeof(struct hotspot_symbol_record);
}

/* Sends `size` more bytes of the record's content, and marks its key after the last. */
static __always_inline bool hotspot_send_piece(struct collection *collection,
					       const struct hotspot_step *step, __u64 size)
{
	struct hotspot_symbol_record *record = hotspot_record(collection);

	if (!collect_send_record(collection, sizeof(*record) + size))
		return false;
	record->offset += size;
	if (record->offset == record->total)
		hotspot_was_sent(step, record->key, true);
	return true;
}

/* Sends the next piece of `method`'s lines. Returns whether there is more to send. */
GLOBAL_SUBPROG int hotspot_send_lines(struct collection *collection,
				      const struct hotspot_step *step)
{
	__u64 left, size;

	if (!collection || !step)
		return false;
	left = hotspot_record(collection)->total - hotspot_record(collection)->offset;
	size = at_most(left, HOTSPOT_PIECE_SIZE);
	return left &&
	       read_user(hotspot_piece(collection), size,
			 step->method.tables + step->method.head.lines_size - left) &&
	       hotspot_send_piece(collection, step, size);
}

/* Sends the head and the texts of `method`, with all of the lines unless they are many. */
GLOBAL_SUBPROG int hotspot_send_texts(struct collection *collection, struct hotspot_step *step,
				      const struct hotspot_vm *vm, __u64 key)
{
	__u64 at = sizeof(struct hotspot_method_head), size;
	struct hotspot_method *method;

	if (!collection || !step || !vm)
		return false;
	method = &step->method;
	if (!hotspot_measure_method(NULL, &vm->method, method))
		return false;
	*(struct hotspot_method_head *)hotspot_piece(collection) = method->head;
	for (int i = 0; i < HOTSPOT_TEXTS; i++) {
		size = at_most(method->head.lengths[i], HOTSPOT_MAX_TEXT);
		if (!read_user(hotspot_piece(collection) + at_most(at, HOTSPOT_MAX_TEXTS), size,
			       method->texts[i] + vm->method.symbol_body))
			return false;
		at += size;
	}
	*hotspot_record(collection) =
		(struct hotspot_symbol_record){.key = key, .total = at + method->head.lines_size};
	size = at_most(method->head.lines_size, HOTSPOT_FIRST_LINES);
	return read_user(hotspot_piece(collection) + at_most(at, HOTSPOT_MAX_TEXTS), size,
			 method->tables) &&
	       hotspot_send_piece(collection, step, at + size);
}

/* Sends `method`, which was read at a position. Returns whether the worker has it. */
static __always_inline bool hotspot_send_method(struct collection *collection,
						struct hotspot_step *step,
						const struct hotspot_vm *vm, __u64 position)
{
	__u64 key = hotspot_method_key(position, step->method.tag);

	if (hotspot_was_sent(step, key, false))
		return true;
	if (!hotspot_send_texts(collection, step, vm, key))
		return false;
	for (__u32 i = 0; i <= HOTSPOT_MAX_LINES / HOTSPOT_PIECE_SIZE; i++) {
		if (!hotspot_send_lines(collection, step))
			break;
	}
	return hotspot_record(collection)->offset == hotspot_record(collection)->total;
}

GLOBAL_SUBPROG int hotspot_open_site(struct hotspot_step *step, const struct hotspot_vm *vm)
{
	if (!step || !vm)
		return 0;
	hotspot_open_scopes(NULL, vm, step->frame.ip, step->frame.flags & FRAME_RETURN,
			    &step->scopes);
	step->site_count = 0;
	return 0;
}

/* Adds the next scope to `site`, and reads its `method`. */
GLOBAL_SUBPROG int hotspot_read_scope(struct hotspot_step *step, const struct hotspot_vm *vm)
{
	__u64 count;

	if (!step || !vm || !hotspot_next_scope(NULL, &vm->scope, &step->scopes) ||
	    !hotspot_read_method(NULL, &vm->method, hotspot_method_at(step->scopes.position),
				 &step->method))
		return false;
	count = step->site_count++;
	ELEMENT(step->site, count) = (struct hotspot_scope){step->scopes.position, step->method.tag,
							    step->scopes.is_guess};
	return true;
}

struct hotspot_sending {
	struct collection *collection;
	const struct hotspot_vm *vm;
};

LOOP_CALLBACK(hotspot_send_scope, const struct hotspot_sending *loop)
{
	struct hotspot_step *step = (struct hotspot_step *)loop->collection->memory;

	if (hotspot_read_scope(step, loop->vm) &&
	    hotspot_send_method(loop->collection, step, loop->vm, step->scopes.position))
		return !step->scopes.next;
	step->site_count = 0;
	return true;
}

/* Sends a compiled frame's `site`, or a stub's name. */
GLOBAL_SUBPROG int hotspot_send_site(struct collection *collection, const struct hotspot_step *step)
{
	__s64 size;

	if (!collection || !step)
		return 0;
	if (hotspot_kind_of(step->frame.flags) == HOTSPOT_STUB) {
		size = bpf_probe_read_user_str(hotspot_piece(collection), HOTSPOT_MAX_STUB_NAME,
					       (void *)step->frame.ip);
	} else {
		size = step->scopes.next ? 0 : step->site_count * sizeof(*step->site);
		bpf_probe_read_kernel(hotspot_piece(collection), at_most(size, sizeof(step->site)),
				      step->site);
	}
	*hotspot_record(collection) = (struct hotspot_symbol_record){
		.key = hotspot_frame_key(step->frame.ip, step->frame.flags), .total = size};
	return size > 0 && hotspot_send_piece(collection, step, size);
}

/* For the `frame` that the step has recorded. That of an interpreted one has left its `method`. */
static __always_inline void hotspot_send_frame(struct collection *collection,
					       struct hotspot_step *step,
					       const struct hotspot_vm *vm)
{
	struct hotspot_sending loop = {collection, vm};

	if (hotspot_kind_of(step->frame.flags) == HOTSPOT_INTERPRETED) {
		hotspot_send_method(collection, step, vm, step->frame.ip);
		return;
	}
	if (!step->needs_site &&
	    hotspot_was_sent(step, hotspot_frame_key(step->frame.ip, step->frame.flags), false))
		return;
	if (hotspot_kind_of(step->frame.flags) == HOTSPOT_COMPILED) {
		hotspot_open_site(step, vm);
		bpf_loop(HOTSPOT_MAX_SCOPES, hotspot_send_scope, &loop, 0);
	}
	hotspot_send_site(collection, step);
}
