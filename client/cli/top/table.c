#include "client/cli/top/table.h"

#include "client/cli/base/array.h"

#define MAX_NUMBERED (1 << 20) /* stacks and processes */

struct recent_sample {
	int stack, process;
	unsigned second;
	int64_t weight;
};

int table_add(struct table *table, const struct writer *writer, const struct sample *sample)
{
	struct stack stack = sample->stack ? *sample->stack : (struct stack){0};
	struct sample plain = {.stack = sample->stack ? &stack : NULL, .leaf = sample->leaf};
	struct recent_sample recent = {.second = table->second,
				       .weight = sample->values[writer->measure->main_column]};
	struct process process = {.pid = sample->pid};

	stack.memos = NULL; /* they would outlive the tree */
	strncpy(process.comm, sample->comm ?: "", sizeof(process.comm) - 1);
	recent.stack = call_tree_number(&table->tree, writer, &plain);
	recent.process = intern(&table->processes, &process, sizeof(process));
	if (recent.stack < 0 || recent.process < 0 ||
	    array_reserve(table->samples, table->capacity, table->count + 1) < 0)
		return -ENOMEM;
	table->samples[table->count++] = recent;
	return 0;
}

bool table_advance(struct table *table)
{
	size_t old = 0;

	if (table->tree.stacks.count + table->processes.count > MAX_NUMBERED) {
		table_free(table);
		return true;
	}
	table->second++;
	while (old < table->count && table->second - table->samples[old].second > TABLE_SECONDS)
		old++;
	table->count -= old;
	if (old)
		memmove(table->samples, table->samples + old,
			table->count * sizeof(*table->samples));
	return false;
}

/* The number of steps before the innermost place that has the chain, or -1. */
static ssize_t find_chain(const struct table *table, struct path path, const struct focus *focus)
{
	for (size_t end = path.length; end >= focus->length; end--) {
		size_t same = 0;

		while (same < focus->length &&
		       call_tree_function(&table->tree, path.steps[end - 1 - same]) ==
			       focus->chain[same])
			same++;
		if (same == focus->length)
			return (ssize_t)(end - same);
	}
	return -1;
}

/* `counted` has the last sample that each function was seen in, so recursion counts once. */
static void count_sample(const struct table *table, const struct focus *focus, size_t at,
			 struct table_row *rows, size_t *counted)
{
	const struct recent_sample *sample = &table->samples[at];
	struct table_row *functions = rows + table->processes.count;
	struct path path = paths_get(&table->tree.stacks, sample->stack);
	ssize_t callers = find_chain(table, path, focus);

	if (callers < 0 || (focus->process >= 0 && focus->process != sample->process))
		return;
	rows[sample->process].self = rows[sample->process].total += sample->weight;
	for (ssize_t i = callers - 1; i >= 0 && (!focus->length || i == callers - 1); i--) {
		int function = call_tree_function(&table->tree, path.steps[i]);

		functions[function].self += i == callers - 1 ? sample->weight : 0;
		if (TAKE(counted[function], at + 1) != at + 1)
			functions[function].total += sample->weight;
	}
}

static int compare_rows(const void *left, const void *right, void *by_total)
{
	const struct table_row *a = left, *b = right;
	int by_self = (a->self < b->self) - (a->self > b->self);
	int by_callees = (a->total < b->total) - (a->total > b->total);

	return b->is_process - a->is_process
		       ?: (*(bool *)by_total ? by_callees ?: by_self : by_self ?: by_callees)
		       ?: b->number - a->number;
}

int table_list(const struct table *table, const struct focus *focus, bool by_total,
	       struct table_rows *out)
{
	int processes = table->processes.count, count = processes + table->tree.frames.count;
	CLEANUP(freep) size_t *counted = calloc(count + 1, sizeof(*counted));

	*out = (struct table_rows){.all = calloc(count + 1, sizeof(*out->all))};
	if (!counted || !out->all)
		return -ENOMEM;
	for (size_t i = 0; i < table->count; i++) {
		out->total += table->samples[i].weight;
		count_sample(table, focus, i, out->all, counted);
	}
	for (int i = 0; i < count; i++) {
		struct table_row row = out->all[i];

		row.is_process = i < processes;
		row.number = row.is_process ? i : i - processes;
		out->all[out->count] = row;
		out->count += row.total > 0;
		out->process_count += row.total > 0 && row.is_process;
	}
	qsort_r(out->all, out->count, sizeof(*out->all), compare_rows, &by_total);
	return 0;
}

void table_free(struct table *table)
{
	call_tree_free(&table->tree);
	intern_free(&table->processes);
	free(table->samples);
	*table = (struct table){0};
}
