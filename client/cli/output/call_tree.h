/*
 * Samples merged by the names of their frames, for the formats that people read. A path from the
 * root has the process's name, the labels, a marker if the stack is not whole, and then the frames.
 * A run of frames without names in one file becomes one frame, "[FILE]": their addresses would
 * split a stripped program into slivers that say nothing. A guessed frame stays apart from the same
 * function where it is certain.
 */
#pragma once

#include "client/cli/output/format.h"

/* The kinds of what is not code. Compare by address. */
extern const char kind_process[], kind_label[], kind_note[];

struct call_frame {
	const char *kind; /* one of the above, or from stackd_frame_kind_name() */
	int name;	  /* these three are numbers in `strings` */
	int module;
	int file;
	uint32_t line; /* 0 unless lines are told apart */
	int is_guessed;
	int certain; /* if so, the number of the same frame where it is not */
};

struct call_tree {
	struct intern_table strings;
	struct intern_table frames;
	struct paths stacks; /* of numbers in `frames`, with a sum for each column */
	int64_t totals[MAX_COLUMNS];
};

int call_tree_add(struct call_tree *tree, const struct writer *writer, const struct sample *sample);

/* Adds the sample's path without its values, and gives that path's number. */
int call_tree_number(struct call_tree *tree, const struct writer *writer,
		     const struct sample *sample);
void call_tree_free(struct call_tree *tree);

/* For a format whose whole state is one tree. */
int call_tree_writer_add(struct writer *writer, const struct sample *sample);
int call_tree_writer_finish(struct writer *writer,
			    int (*write_tree)(const struct writer *, const struct call_tree *));

/* The stacks' numbers in the order of their frames' names, to be freed. NULL if memory ran out. */
int *call_tree_sort(const struct call_tree *tree);

static inline const struct call_frame *call_tree_frame(const struct call_tree *tree, int frame)
{
	return intern_key(&tree->frames, frame);
}

/* One number for a function, whether or not it was guessed. */
static inline int call_tree_function(const struct call_tree *tree, int frame)
{
	const struct call_frame *found = call_tree_frame(tree, frame);

	return found->is_guessed ? found->certain : frame;
}

static inline const char *call_tree_string(const struct call_tree *tree, int string)
{
	return intern_key(&tree->strings, string);
}

static inline bool call_frame_is_code(const struct call_frame *frame)
{
	return frame->kind != kind_process && frame->kind != kind_label && frame->kind != kind_note;
}
