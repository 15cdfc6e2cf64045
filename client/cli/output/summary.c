/* For people: the totals, then the heaviest processes, functions and stacks. */
#include <inttypes.h>
#include <sys/param.h>

#include "client/cli/output/amount.h"
#include "client/cli/output/call_tree.h"
#include "client/cli/output/processes.h"

#define MOST_PROCESSES 5
#define MOST_FUNCTIONS 15
#define MOST_STACKS 5
#define MOST_NAME_BYTES 160
/* In each stack. Counting by kind keeps kernel or interpreter frames from hiding the rest. */
#define MOST_FRAMES_OF_A_KIND 8

struct state {
	struct call_tree tree;
	struct processes processes;
	/* Of the main column. Each may be too little, or too spread, for any ranking. */
	int64_t lost, incomplete, guessed;
};

struct report {
	FILE *out;
	const struct measure *measure;
	const struct call_tree *tree;
	size_t column;
};

/* A process, a frame or a stack, with its weight. */
struct row {
	int number;
	int counted_for; /* the last stack that had this frame, plus 1 */
	bool redundant;
	int64_t self;
	int64_t total;
};

/* The heaviest of the rows that have any weight. */
struct ranking {
	int most, shown, count;
	struct row rows[MOST_FUNCTIONS + 1];
};

static int add(struct writer *writer, const struct sample *sample)
{
	struct state *state = writer_state(writer, sizeof(*state));
	int64_t value = sample->values[writer->measure->main_column];

	if (!state)
		return -ENOMEM;
	if (!sample->stack)
		add_value(&state->lost, value);
	else if (sample->stack->end != STACKD_END_COMPLETE)
		add_value(&state->incomplete, value);
	if (innermost_guess(sample))
		add_value(&state->guessed, value);
	return processes_add(&state->processes, writer->by_thread ? sample->tid : sample->pid,
			     sample->comm, value)
		       ?: call_tree_add(&state->tree, writer, sample);
}

static bool is_heavier(const struct row *a, const struct row *b)
{
	if (a->self != b->self)
		return a->self > b->self;
	/* On a tie prefer the callee, which has the higher number and is more specific. */
	return a->total != b->total ? a->total > b->total : a->number > b->number;
}

static void rank(struct ranking *ranking, int number, struct row row)
{
	int at = ranking->shown;

	if ((!row.self && !row.total) || row.redundant)
		return;
	row.number = number;
	for (; at && is_heavier(&row, &ranking->rows[at - 1]); at--)
		ranking->rows[at] = ranking->rows[at - 1];
	ranking->rows[at] = row;
	ranking->count++;
	ranking->shown = MIN(ranking->count, ranking->most);
}

static double share(const struct report *report, int64_t value)
{
	return 100 * (double)value / (double)report->tree->totals[report->column];
}

static void write_weight(const struct report *report, int64_t value)
{
	fprintf(report->out, "%10s %5.1f%%  ",
		amount_of(value, report->measure->columns[report->column].unit).text,
		share(report, value));
}

/* "1.69 s cpu, 167 samples", with the main column first. */
static void write_values(const struct report *report, const int64_t *values)
{
	size_t count = column_count(report->measure);

	for (size_t i = 0; i < count; i++) {
		size_t at = !i ? report->column : i - (i <= report->column);
		const struct column *column = &report->measure->columns[at];
		int length = (int)strlen(column->name);

		if (values[at] == 1 && column->unit == UNIT_COUNT &&
		    column->name[length - 1] == 's')
			length--;
		fprintf(report->out, "%s%s %.*s", i ? ", " : "",
			amount_of(values[at], column->unit).text, length, column->name);
	}
}

static void write_name(const struct report *report, const char *name)
{
	size_t length = strnlen(name, MOST_NAME_BYTES);
	char start[MOST_NAME_BYTES + 1] = "";

	/* Not inside a character of UTF-8, which has at most three further bytes. */
	while (length > MOST_NAME_BYTES - 3 && (name[length] & 0xc0) == 0x80)
		length--;
	write_readable(report->out, memcpy(start, name, length));
	fputs(name[length] ? "..." : "", report->out);
}

static void write_frame(const struct report *report, const struct call_frame *frame)
{
	const char *name = call_tree_string(report->tree, frame->name);
	const char *place = call_tree_string(report->tree, frame->file ?: frame->module);

	write_name(report, name);
	if (*place && (frame->file || *name != '[')) {
		fputs("  (", report->out);
		write_name(report, last_component(place));
		if (frame->file && frame->line)
			fprintf(report->out, ":%" PRIu32, frame->line);
		fputc(')', report->out);
	}
	if (call_frame_is_code(frame) && !streq(frame->kind, "native"))
		fprintf(report->out, " [%s]", frame->kind);
	fputs(frame->is_guessed ? " " MARK_GUESSED "\n" : "\n", report->out);
}

static void write_section(const struct report *report, const char *what,
			  const struct ranking *ranking)
{
	fprintf(report->out, "\n%s", what);
	if (ranking->shown < ranking->count)
		fprintf(report->out, ", the heaviest %d of %d", ranking->shown, ranking->count);
	fputs(":\n", report->out);
}

static void write_processes(const struct report *report, const struct processes *processes,
			    bool are_threads)
{
	struct ranking ranking = {.most = MOST_PROCESSES};

	for (int i = 0; i < processes->table.count; i++)
		rank(&ranking, i, (struct row){.self = processes_weight(processes, i)});
	ranking.count += processes->dropped;
	write_section(report, are_threads ? "Threads" : "Processes", &ranking);
	for (int i = 0; i < ranking.shown; i++) {
		const struct process *process =
			intern_key(&processes->table, ranking.rows[i].number);

		write_weight(report, ranking.rows[i].self);
		write_name(report, *process->comm ? process->comm : "[unknown]");
		if (process->pid)
			fprintf(report->out, "  (%s %" PRIu32 ")", are_threads ? "tid" : "pid",
				process->pid);
		fputc('\n', report->out);
	}
}

/* A recursive function counts once in each stack. */
static void weigh_functions(const struct report *report, int stack, struct row *rows)
{
	const struct call_tree *tree = report->tree;
	int64_t value = paths_sums(&tree->stacks, stack).of[report->column];
	struct path path = paths_get(&tree->stacks, stack);

	for (size_t at = path.length; at--;) {
		struct row *row = &rows[call_tree_function(tree, path.steps[at])];

		if (at + 1 == path.length)
			add_value(&row->self, value);
		else if (!call_frame_is_code(call_tree_frame(tree, path.steps[at])))
			continue;
		if (row->counted_for != stack + 1)
			add_value(&row->total, value);
		row->counted_for = stack + 1;
	}
}

/*
 * Where all weight is in one leaf, as in the scheduler or in malloc(), chains of callers with equal
 * totals would fill the table. Of such a chain within one file, the innermost says the most.
 */
static void mark_redundant(const struct call_tree *tree, int stack, struct row *rows)
{
	struct path path = paths_get(&tree->stacks, stack);

	for (size_t at = 1; at < path.length; at++) {
		int caller = call_tree_function(tree, path.steps[at - 1]);
		int callee = call_tree_function(tree, path.steps[at]);
		const struct call_frame *outer = call_tree_frame(tree, caller);
		const struct call_frame *inner = call_tree_frame(tree, callee);

		if (outer != inner && outer->kind == inner->kind &&
		    outer->module == inner->module && outer->file == inner->file &&
		    !rows[caller].self && rows[caller].total == rows[callee].total)
			rows[caller].redundant = true;
	}
}

static int write_functions(const struct report *report)
{
	const struct call_tree *tree = report->tree;
	CLEANUP(freep) struct row *rows = calloc(tree->frames.count, sizeof(*rows));
	struct ranking ranking = {.most = MOST_FUNCTIONS};

	if (!rows)
		return -ENOMEM;
	for (int i = 0; i < tree->stacks.count; i++)
		weigh_functions(report, i, rows);
	for (int i = 0; i < tree->stacks.count; i++)
		mark_redundant(tree, i, rows);
	for (int i = 0; i < tree->frames.count; i++)
		rank(&ranking, i, rows[i]);
	write_section(report, "Functions", &ranking);
	fprintf(report->out, "%17s  %17s\n", "in itself", "with callees");
	for (const struct row *row = ranking.rows; row < ranking.rows + ranking.shown; row++) {
		write_weight(report, row->self);
		write_weight(report, row->total);
		write_frame(report, call_tree_frame(tree, row->number));
	}
	return 0;
}

struct left_out {
	int frames, guessed;
};

static void write_left_out(const struct report *report, struct left_out *left_out)
{
	if (!left_out->frames)
		return;
	fprintf(report->out, "          ... %d more", left_out->frames);
	if (left_out->guessed)
		fprintf(report->out, ", of which %d " MARK_GUESSED, left_out->guessed);
	fputc('\n', report->out);
	*left_out = (struct left_out){0};
}

static void write_stack(const struct report *report, int stack)
{
	const struct call_tree *tree = report->tree;
	struct path path = paths_get(&tree->stacks, stack);
	struct {
		const char *kind;
		int frames;
	} seen[16] = {0};
	struct left_out left_out = {0};

	for (size_t at = path.length; at--;) {
		const struct call_frame *frame = call_tree_frame(tree, path.steps[at]);
		size_t i = 0;

		while (i + 1 < ARRAY_SIZE(seen) && seen[i].kind && seen[i].kind != frame->kind)
			i++;
		seen[i].kind = frame->kind;
		if (++seen[i].frames > MOST_FRAMES_OF_A_KIND && frame->kind != kind_note) {
			left_out.frames++;
			left_out.guessed += frame->is_guessed;
			continue;
		}
		write_left_out(report, &left_out);
		if (frame->kind == kind_process || frame->kind == kind_label)
			fprintf(report->out, "        %s ", frame->kind);
		else
			fputs("          ", report->out);
		write_frame(report, frame);
	}
	write_left_out(report, &left_out);
}

static void write_stacks(const struct report *report)
{
	const struct paths *stacks = &report->tree->stacks;
	struct ranking ranking = {.most = MOST_STACKS};
	const struct row *rows = ranking.rows;

	for (int i = 0; i < stacks->count; i++)
		rank(&ranking, i, (struct row){.self = paths_sums(stacks, i).of[report->column]});
	while (ranking.shown > 1 && share(report, rows[ranking.shown - 1].self) < 1)
		ranking.shown--;
	write_section(report, "Stacks", &ranking);
	for (int i = 0; i < ranking.shown; i++) {
		fprintf(report->out, "%s%5.1f%%  ", i ? "\n" : "", share(report, rows[i].self));
		write_values(report, paths_sums(stacks, rows[i].number).of);
		fputc('\n', report->out);
		write_stack(report, rows[i].number);
	}
}

static void write_doubt(const struct report *report, int64_t value, const char *what)
{
	if (value)
		fprintf(report->out, "%s (%.1f%%) in %s\n",
			amount_of(value, report->measure->columns[report->column].unit).text,
			share(report, value), what);
}

static int finish(struct writer *writer)
{
	CLEANUP(freep) struct state *state = TAKE_PTR(writer->state);
	const struct measure *measure = writer->measure;
	struct report report = {writer->out, measure, .column = measure->main_column};
	int r = 0;

	write_readable(writer->out, measure->title ?: "Stacks");
	fprintf(writer->out,
		" over %s: ", amount_of((int64_t)writer->duration_ns, UNIT_NANOSECONDS).text);
	if (!state) {
		fputs("nothing was recorded\n", writer->out);
		return 0;
	}
	report.tree = &state->tree;
	write_values(&report, state->tree.totals);
	if (state->lost)
		fprintf(writer->out, ", of which %s [lost]",
			amount_of(state->lost, measure->columns[report.column].unit).text);
	fputc('\n', writer->out);
	write_doubt(&report, state->incomplete, "[incomplete] stacks");
	write_doubt(&report, state->guessed, "stacks with a " MARK_GUESSED " frame");
	if (state->tree.totals[report.column]) {
		write_processes(&report, &state->processes, writer->by_thread);
		r = write_functions(&report);
		write_stacks(&report);
	}
	call_tree_free(&state->tree);
	intern_free(&state->processes.table);
	return r;
}

const struct format format_summary = {
	.name = "summary",
	.endings = {".txt"},
	.add = add,
	.finish = finish,
};
