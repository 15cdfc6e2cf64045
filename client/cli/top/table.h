/* What `top` knows: the samples of the last seconds, and the rows that they add up to. */
#pragma once

#include "client/cli/output/call_tree.h"
#include "client/cli/output/processes.h"

#define TABLE_SECONDS 5
#define MAX_CHAIN 64

/* All zeroes is an empty table. */
struct table {
	struct call_tree tree;
	struct intern_table processes; /* of struct process */
	struct recent_sample *samples;
	size_t count, capacity;
	unsigned second;
};

/* Which samples count. Functions are numbers of the tree's frames. */
struct focus {
	int process;	      /* or -1 for all */
	int chain[MAX_CHAIN]; /* a function and its callers, innermost first */
	size_t length;
};

struct table_row {
	bool is_process;
	int number; /* of the process or the function */
	int64_t self, total;
};

struct table_rows {
	struct table_row *all; /* the processes and then the functions, each the heaviest first */
	size_t count, process_count;
	int64_t total; /* of every sample, in focus or not */
};

int table_add(struct table *table, const struct writer *writer, const struct sample *sample);

/*
 * Drops the oldest second. Returns whether the table had grown so much that it has begun anew,
 * which ends all numbers.
 */
bool table_advance(struct table *table);

/* With a chain, the functions are the callers of that. `out` must be freed. */
int table_list(const struct table *table, const struct focus *focus, bool by_total,
	       struct table_rows *out);

void table_free(struct table *table);
