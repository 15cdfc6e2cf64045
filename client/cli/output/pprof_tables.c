#include "client/cli/output/pprof_tables.h"

#include <limits.h>

static int checked(struct pprof_tables *tables, int number)
{
	if (number < 0)
		tables->error = number;
	return number < 0 ? 0 : number;
}

int pprof_string(struct pprof_tables *tables, const char *text)
{
	return checked(tables, intern_string(&tables->strings, text));
}

static int id_of(struct pprof_tables *tables, struct intern_table *table, const void *key,
		 size_t size)
{
	return checked(tables, intern(table, key, size)) + 1;
}

static int mapping_id(struct pprof_tables *tables, const struct stackd_frame *frame)
{
	struct pprof_mapping mapping = {
		.path = pprof_string(tables, frame->module),
		.build_id = pprof_string(tables, frame->build_id),
	};
	int id = id_of(tables, &tables->mappings, &mapping, sizeof(mapping));

	if (frame->line && !tables->error)
		*(bool *)intern_value(&tables->mappings, id - 1) = true;
	return id;
}

static void add_line(struct pprof_tables *tables, struct pprof_location *location,
		     const struct stackd_frame *frame)
{
	struct pprof_function function = {
		.name = pprof_string(tables, frame->function ?: "[unknown]"),
		.file = pprof_string(tables, frame->file),
	};

	location->lines[location->line_count++] = (struct pprof_line){
		.function_id = id_of(tables, &tables->functions, &function, sizeof(function)),
		.line = frame->line,
	};
}

/* For a frame without a name, the one that pprof gives to a location without lines. */
static void add_line_of_file(struct pprof_tables *tables, struct pprof_location *location,
			     const struct stackd_frame *frame)
{
	char name[NAME_MAX + sizeof("[]")];

	snprintf(name, sizeof(name), "[%s]", last_component(frame->module));
	add_line(tables, location, &(struct stackd_frame){.function = name});
}

/* Adds the frame that holds the inlined ones, gives the id, and empties `location` for the next. */
static int end_location(struct pprof_tables *tables, struct pprof_location *location,
			const struct stackd_frame *frame, bool is_return)
{
	bool in_file = frame->module && frame->address;
	int id;

	/* Without a line, pprof shows the file's name. */
	if (frame->function || frame->file || !in_file)
		add_line(tables, location, frame);
	else if (location->line_count)
		add_line_of_file(tables, location, frame);
	location->mapping_id = in_file ? mapping_id(tables, frame) : 0;
	/* pprof looks an address up as it is, so it has to lie in the call. */
	location->address = in_file ? frame->address - is_return : frame->function ? 0 : frame->ip;
	id = id_of(tables, &tables->locations, location,
		   sizeof(*location) + location->line_count * sizeof(*location->lines));
	location->line_count = 0;
	return id;
}

/*
 * A guessed caller holds the mark as if that were inlined into it. A mark in its name would split
 * the function's totals, and one in a leaf would take the function's own weight.
 */
static void mark_guess(struct pprof_tables *tables, struct pprof_location *location)
{
	add_line(tables, location, &(struct stackd_frame){.function = MARK_GUESSED});
}

/* As end_location(). A frame that holds no inlined one needs to be looked up only once. */
static int location_id(struct pprof_tables *tables, struct pprof_location *location,
		       const struct stack *stack, size_t frame, bool is_return)
{
	int *known = location->line_count ? &(int){0} : STACK_MEMO(stack, frame, is_return);

	*known = *known ?: end_location(tables, location, stack->frames[frame], is_return);
	return *known;
}

/* Returns the end of the ids. */
static int *add_locations(struct pprof_tables *tables, const struct sample *sample,
			  struct pprof_location *location, int *ids)
{
	const struct stack *stack = sample->stack;
	uint64_t kernel_leaf = 0, user_leaf = 0;

	if (!stack || !stack->frame_count) {
		struct stackd_frame note = {.function = stack ? "[no frames]" : "[lost]"};

		*ids = end_location(tables, location, &note, false);
		return ids + 1;
	}
	for (size_t i = sample->leaf; i < stack->frame_count; i++) {
		const struct stackd_frame *frame = stack->frames[i];
		uint64_t *leaf = frame->kind == STACKD_FRAME_KERNEL ? &kernel_leaf : &user_leaf;
		bool at_entry = frame->function && !frame->offset; /* as under a signal */

		*leaf = *leaf ?: frame->ip;
		if (frame->guessed && i > sample->leaf && !location->line_count)
			mark_guess(tables, location);
		if (frame->inlined && i + 1 < stack->frame_count)
			add_line(tables, location, frame);
		else
			*ids++ = location_id(tables, location, stack, i,
					     frame->ip != *leaf && !at_entry);
	}
	return ids;
}

static int add_label(struct pprof_tables *tables, const char *key, const char *text)
{
	paths_step(&tables->samples, pprof_string(tables, key));
	paths_step(&tables->samples, pprof_string(tables, text));
	return 1;
}

static int add_guess_label(struct pprof_tables *tables, const struct stackd_frame *frame)
{
	const char *file = frame->module ? last_component(frame->module) : "[unknown]";

	return add_label(tables, "guessed", frame->function ?: file);
}

/* Returns how many. */
static int add_labels(struct pprof_tables *tables, const struct sample *sample)
{
	const struct stack *stack = sample->stack;
	const struct stackd_frame *guess = innermost_guess(sample);
	int count = 0;

	if (sample->comm && *sample->comm)
		count += add_label(tables, "comm", sample->comm);
	if (stack && stack->end != STACKD_END_COMPLETE)
		count += add_label(tables, "incomplete", stackd_end_name(stack->end));
	if (guess)
		count += add_guess_label(tables, guess);
	for (size_t i = 0; stack && i < stack->label_count; i++)
		count += add_label(tables, stack->labels[i].key, stack->labels[i].value);
	return count;
}

void pprof_tables_add(struct pprof_tables *tables, const struct writer *writer,
		      const struct sample *sample)
{
	size_t frames = (sample->stack ? sample->stack->frame_count : 0) + 1;
	struct paths *samples = &tables->samples;
	CLEANUP(freep) int *ids = calloc(frames, sizeof(*ids));
	CLEANUP(freep)
	struct pprof_location *location =
		calloc(1, sizeof(*location) + frames * sizeof(*location->lines));

	if (!ids || !location) {
		tables->error = -ENOMEM;
		return;
	}
	paths_begin(samples);
	for (const int *end = add_locations(tables, sample, location, ids); end > ids;)
		paths_step(samples, *--end);
	paths_step(samples, add_labels(tables, sample));
	paths_step(samples, (int)sample->pid);
	paths_step(samples, writer->by_thread ? (int)sample->tid : 0);
	checked(tables, paths_add_sums(samples, paths_end(samples), sample->values,
				       column_count(writer->measure)));
}

void pprof_tables_free(struct pprof_tables *tables)
{
	intern_free(&tables->strings);
	intern_free(&tables->mappings);
	intern_free(&tables->functions);
	intern_free(&tables->locations);
	paths_free(&tables->samples);
}
