/*
 * Stack records (records.h) to and from plain values: a builder for the daemon, and a decoder that
 * checks a whole record before anything is read from it.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <stackd/stack.h>

#include "proto/records.h"

/* A struct record_frame with its strings spelled out. They are NULL where absent. */
struct plain_frame {
	uint64_t ip;
	uint64_t address;
	uint64_t offset;
	const char *function;
	const char *module;
	const char *build_id; /* hexadecimal */
	const char *file;
	uint32_t line;
	uint16_t kind;	/* enum stackd_frame_kind */
	uint16_t flags; /* RECORD_FRAME_* */
};

struct plain_label {
	const char *key;
	const char *value;
};

struct plain_refusal {
	const char *program;
	const char *runtime;
	const char *version;
	bool suspected;
};

/* Builds one record after another, and allocates nothing while it does. */
struct record_builder;

int record_builder_new(struct record_builder **out);
void record_builder_free(struct record_builder *builder);

/* Starts a record, dropping the previous one. */
void record_builder_begin(struct record_builder *builder, uint32_t id, uint32_t canonical_id,
			  enum stackd_end end);

/* Comes before any label or frame. Does nothing if there is no room. */
void record_builder_add_refusal(struct record_builder *builder,
				const struct plain_refusal *refusal);

/*
 * Adds the next outer frame, copying its strings; equal ones are stored once. Returns false if the
 * record is full: this frame and later ones are dropped, and the end is STACKD_END_MAX_DEPTH.
 */
bool record_builder_add_frame(struct record_builder *builder, const struct plain_frame *frame);

/* Returns false, and marks the labels as cut, if there is no room. So add labels first. */
bool record_builder_add_label(struct record_builder *builder, const char *key, const char *value);

/* Sets RECORD_STACK_LABELS_CUT. */
void record_builder_cut_labels(struct record_builder *builder);

/*
 * Returns the record, which lasts until the builder's next use. Its size, in `header.size`, is a
 * multiple of 8 and at most RECORD_MAX_SIZE.
 */
const struct record_stack *record_builder_finish(struct record_builder *builder);

/* A checked stack record. It borrows the bytes, which need no alignment. */
struct record_view {
	struct record_stack stack;
	struct record_refusal refusal; /* zeros if it has none */
	const char *bytes;
};

/* Fails with -EBADMSG unless the ids are valid and every array and string lies in the record. */
int record_view_init(struct record_view *view, const void *bytes, size_t size);

/* `index` must be below the count in `view->stack`. Strings point into the bytes. */
struct plain_frame record_view_frame(const struct record_view *view, size_t index);
struct plain_label record_view_label(const struct record_view *view, size_t index);

/* Its `program` and `runtime` are NULL exactly if the record has none. */
struct plain_refusal record_view_refusal(const struct record_view *view);
