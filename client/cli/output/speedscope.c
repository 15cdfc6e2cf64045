/*
 * speedscope's own format, with a profile for each thread that has its samples in order. See
 * src/lib/file-format-spec.ts there. A sample has no time of its own in it. So where the weights
 * are times, one without frames fills each pause.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "client/cli/base/array.h"
#include "client/cli/base/escape.h"
#include "client/cli/output/call_tree.h"

struct moment {
	int thread, stack;
	uint64_t time_ns;
	int64_t weight;
};

/* The value in `threads`, whose key is the pid and the tid. */
struct thread {
	int name; /* its last, in the tree's strings */
	uint64_t named_ns;
	int64_t weight;
};

struct state {
	struct call_tree tree;
	struct intern_table threads;
	struct moment *moments;
	size_t count, capacity;
};

/* The main column, unless only another is a time. */
static size_t weight_column(const struct measure *measure)
{
	for (size_t i = 0; i < column_count(measure); i++)
		if (measure->columns[measure->main_column].unit != UNIT_NANOSECONDS &&
		    measure->columns[i].unit == UNIT_NANOSECONDS)
			return i;
	return measure->main_column;
}

static int add(struct writer *writer, const struct sample *sample)
{
	struct state *state = writer_state(writer, sizeof(*state));
	struct moment moment = {.time_ns = sample->time_ns,
				.weight = sample->values[weight_column(writer->measure)]};
	struct sample unnamed = *sample;
	struct thread *thread;
	int name;

	if (!state || array_reserve(state->moments, state->capacity, state->count + 1) < 0)
		return -ENOMEM;
	if (moment.weight <= 0)
		return 0;
	unnamed.comm = NULL;
	moment.stack = call_tree_number(&state->tree, writer, &unnamed);
	moment.thread = intern(&state->threads, (uint32_t[]){sample->pid, sample->tid},
			       2 * sizeof(uint32_t));
	name = intern_string(&state->tree.strings, sample->comm);
	if (moment.stack < 0 || moment.thread < 0 || name < 0)
		return -ENOMEM;
	thread = intern_value(&state->threads, moment.thread);
	if (moment.time_ns >= thread->named_ns)
		*thread = (struct thread){name, moment.time_ns, thread->weight};
	add_value(&thread->weight, moment.weight);
	state->moments[state->count++] = moment;
	return 0;
}

static const struct thread *thread_at(const struct state *state, int number)
{
	return intern_value(&state->threads, number);
}

/* The heaviest thread comes first, as it is the one that speedscope opens. */
static int compare_moments(const void *left, const void *right, void *state)
{
	const struct moment *a = left, *b = right;
	int64_t first = thread_at(state, a->thread)->weight;
	int64_t second = thread_at(state, b->thread)->weight;

	return (first < second) - (first > second)
		       ?: a->thread - b->thread
		       ?: (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static int write_frame(FILE *out, const struct call_tree *tree, const struct call_frame *frame)
{
	const char *file = call_tree_string(tree, frame->file ?: frame->module);
	CLEANUP(freep) char *name = NULL;

	if (asprintf(&name, "%s%s", call_tree_string(tree, frame->name),
		     frame->is_guessed ? " " MARK_GUESSED : "") < 0)
		return -ENOMEM;
	fputs("{\"name\":", out);
	escape_json(out, name);
	if (*file) {
		fputs(",\"file\":", out);
		escape_json(out, file);
	}
	if (frame->line)
		fprintf(out, ",\"line\":%" PRIu32, frame->line);
	fputc('}', out);
	return 0;
}

static void write_stack(FILE *out, const struct call_tree *tree, int number)
{
	struct path path = paths_get(&tree->stacks, number);

	fputc('[', out);
	for (size_t i = 0; i < path.length; i++)
		fprintf(out, i ? ",%d" : "%d", path.steps[i]);
	fputc(']', out);
}

/*
 * Writes either the stacks or the weights, and returns the sum of those. A pause of less than a
 * period is only the clock's jitter.
 */
static int64_t write_list(const struct writer *writer, const struct moment *moment,
			  const struct moment *end, bool of_stacks)
{
	const struct measure *measure = writer->measure;
	const struct state *state = writer->state;
	bool is_time = measure->columns[weight_column(measure)].unit == UNIT_NANOSECONDS;
	int64_t passed = 0;

	for (; moment < end; moment++) {
		int64_t pause =
			(int64_t)(MAX(moment->time_ns, writer->started_ns) - writer->started_ns) -
			passed;

		fputs(passed ? "," : "", writer->out);
		if (is_time && pause > measure->period) {
			fprintf(writer->out, of_stacks ? "[]," : "%" PRId64 ",", pause);
			passed += pause;
		}
		if (of_stacks)
			write_stack(writer->out, &state->tree, moment->stack);
		else
			fprintf(writer->out, "%" PRId64, moment->weight);
		add_value(&passed, moment->weight);
	}
	return passed;
}

static void write_profile(const struct writer *writer, const struct moment *first,
			  const struct moment *end)
{
	const struct state *state = writer->state;
	const uint32_t *ids = intern_key(&state->threads, first->thread);
	const char *comm = call_tree_string(&state->tree, thread_at(state, first->thread)->name);
	enum unit unit = writer->measure->columns[weight_column(writer->measure)].unit;
	FILE *out = writer->out;
	char name[128];

	snprintf(name, sizeof(name), "%s (pid %" PRIu32 ", tid %" PRIu32 ")", comm, ids[0], ids[1]);
	fputs("\n{\"type\":\"sampled\",\"name\":", out);
	escape_json(out, ids[0] || *comm ? name : "[lost]");
	fprintf(out, ",\"unit\":\"%s\",\"samples\":[",
		unit == UNIT_COUNT ? "none" : unit_name(unit));
	write_list(writer, first, end, true);
	fputs("],\"weights\":[", out);
	fprintf(out, "],\"startValue\":0,\"endValue\":%" PRId64 "}",
		write_list(writer, first, end, false));
}

static int write_file(const struct writer *writer, struct state *state)
{
	const struct moment *end = state->moments + state->count;
	FILE *out = writer->out;
	int r = 0;

	if (state->count)
		qsort_r(state->moments, state->count, sizeof(*state->moments), compare_moments,
			state);
	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
	      "\"exporter\":\"stackctl\",\"name\":",
	      out);
	escape_json(out, writer->measure->title ?: "Stacks");
	fputs(",\"shared\":{\"frames\":[", out);
	for (int i = 0; r == 0 && i < state->tree.frames.count; i++) {
		fputs(i ? "," : "", out);
		r = write_frame(out, &state->tree, call_tree_frame(&state->tree, i));
	}
	fputs("]},\"profiles\":[", out);
	for (const struct moment *first = state->moments, *next; first < end; first = next) {
		for (next = first; next < end && next->thread == first->thread;)
			next++;
		fputs(first > state->moments ? "," : "", out);
		write_profile(writer, first, next);
	}
	/* speedscope refuses a file without any. */
	if (!state->count)
		fputs("{\"type\":\"sampled\",\"name\":\"Nothing was recorded\",\"unit\":\"none\","
		      "\"samples\":[],\"weights\":[],\"startValue\":0,\"endValue\":0}",
		      out);
	fputs("]}\n", out);
	return r;
}

static int finish(struct writer *writer)
{
	CLEANUP(freep) struct state *state = writer_state(writer, sizeof(*state));
	int r;

	if (!state)
		return -ENOMEM;
	r = write_file(writer, state);
	call_tree_free(&state->tree);
	intern_free(&state->threads);
	free(state->moments);
	return r;
}

const struct format format_speedscope = {
	.name = "speedscope",
	.endings = {".speedscope.json", ".speedscope"},
	.keeps_time = true,
	.add = add,
	.finish = finish,
};
