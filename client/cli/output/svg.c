/*
 * A flame graph as a picture with no script, so that it also works in a document or a ticket. The
 * root is on top, since that is the part which a viewer shows first.
 */
#include <sys/param.h>

#include "client/cli/base/array.h"
#include "client/cli/output/amount.h"
#include "client/cli/output/call_tree.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define HEADING 40
#define ROW 17
#define PADDING 3
#define LETTER 7.25 /* of the 12-pixel monospace font */
#define NARROWEST 0.1

#define MIN_LETTERS 3

struct box {
	int64_t total; /* with its callees */
	double left;
	int row;
	int frame;
};

struct graph {
	FILE *out;
	const struct call_tree *tree;
	const struct column *column;
	struct box root;
	struct box *boxes; /* those that are wide enough */
	size_t count, capacity;
	double scale; /* pixels for a weight of 1 */
	int rows;
};

/* Hue, saturation and lightness, as in page/graph.js. The last is for any other kind. */
static const struct colour {
	const char *kind;
	int hue, saturation, lightness;
} colours[] = {
	{"native", 33, 92, 70},	 {"kernel", 6, 78, 73}, {"python", 208, 78, 73},
	{"go", 184, 58, 64},	 {"java", 122, 42, 68}, {"js", 54, 82, 66},
	{"ruby", 342, 72, 78},	 {"php", 236, 58, 80},	{"perl", 160, 46, 66},
	{"dotnet", 272, 60, 79}, {"jit", 82, 52, 66},	{"beam", 305, 52, 77},
	{"lua", 254, 70, 72},	 {"note", 20, 12, 74},	{NULL, 215, 14, 80},
};

/* Each name has a shade of its own, so that neighbours stand apart. */
static void write_colour(FILE *out, const char *kind, const char *name)
{
	const struct colour *colour = colours;
	unsigned int hash = 0;
	int shade;

	while (colour->kind && !streq(colour->kind, kind))
		colour++;
	while (*name)
		hash = hash * 31 + (unsigned char)*name++;
	shade = (int)(hash % 9) - 4;
	fprintf(out, "hsl(%d,%d%%,%d%%)", colour->hue + shade, colour->saturation,
		colour->lightness + shade);
}

/* Writes at most `room` characters, of which the last is an ellipsis if there are more. */
static void write_text(FILE *out, const char *text, size_t room)
{
	CLEANUP(freep) char *plain = readable(text);

	for (const char *at = plain ?: ""; *at;) {
		size_t size = 1;

		while ((at[size] & 0xc0) == 0x80)
			size++;
		if (--room == 0 && at[size]) {
			fputs("\u2026", out);
			return;
		}
		if (strchr("<>&", *at))
			fprintf(out, "&#%d;", *at);
		else if (after_prefix(at, "\xef\xbf\xbe") || after_prefix(at, "\xef\xbf\xbf"))
			fputs("\ufffd", out); /* XML forbids those two */
		else
			fwrite(at, 1, size, out);
		at += size;
	}
}

/* Leaves the element open, for its fill. */
static void begin_rectangle(FILE *out, double left, int top, double width)
{
	fprintf(out, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"", left, top,
		width - MIN(width / 4, 1), ROW - 1);
}

/* `frame` is NULL for the root. A guessed frame is striped, since its mark may not fit. */
static void write_box(const struct graph *graph, const struct box *box,
		      const struct call_frame *frame)
{
	const char *name = frame ? call_tree_string(graph->tree, frame->name) : "all";
	const char *place =
		frame ? call_tree_string(graph->tree, frame->file ?: frame->module) : "";
	double width = (double)box->total * graph->scale;
	int top = HEADING + box->row * ROW;
	int room = (int)((width - 2 * PADDING) / LETTER);
	const char *mark = frame && frame->is_guessed ? " " MARK_GUESSED : "";
	FILE *out = graph->out;

	fputs("<g><title>", out);
	write_text(out, name, SIZE_MAX);
	fprintf(out, "%s (%s %s, %.2f%%)%s", mark, amount_of(box->total, graph->column->unit).text,
		graph->column->name, 100 * width / (WIDTH - 2 * MARGIN), *place ? "\n" : "");
	write_text(out, place, SIZE_MAX);
	if (frame && frame->line)
		fprintf(out, ":%u", frame->line);
	fputs("</title>", out);
	begin_rectangle(out, box->left, top, width);
	write_colour(out, frame ? frame->kind : "", name);
	fputs("\"/>", out);
	if (*mark) {
		begin_rectangle(out, box->left, top, width);
		fputs("url(#stripes)\"/>", out);
	}
	if (room >= MIN_LETTERS) {
		fprintf(out, "<text x=\"%.2f\" y=\"%d\">", box->left + PADDING, top + ROW - 5);
		write_text(out, name, room);
		fputs(strlen(name) + strlen(mark) <= (size_t)room ? mark : "", out);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static int keep_if_wide(struct graph *graph, const struct box *box)
{
	if ((double)box->total * graph->scale < NARROWEST)
		return 0;
	if (array_reserve(graph->boxes, graph->capacity, graph->count + 1) < 0)
		return -ENOMEM;
	graph->boxes[graph->count++] = *box;
	graph->rows = MAX(graph->rows, box->row + 1);
	return 0;
}

/* In sorted order, a box stays open for as long as the stacks share it. */
static int lay_out(struct graph *graph, size_t column)
{
	const struct paths *stacks = &graph->tree->stacks;
	CLEANUP(freep) struct box *open = calloc(stacks->current_capacity + 1, sizeof(*open));
	CLEANUP(freep) int *sorted = call_tree_sort(graph->tree);
	int r = open && sorted ? 0 : -ENOMEM;
	double left = MARGIN;

	for (int i = 0; r == 0 && i < stacks->count; i++) {
		int next = i + 1 < stacks->count ? sorted[i + 1] : PATH_NONE;
		int64_t value = paths_sums(stacks, sorted[i]).of[column];
		struct path path = paths_get(stacks, sorted[i]);
		size_t shared = paths_shared(stacks, sorted[i], next);

		for (size_t at = 0; r == 0 && at < path.length; at++) {
			if (!open[at].row)
				open[at] = (struct box){0, left, (int)at + 1, path.steps[at]};
			add_value(&open[at].total, value);
			if (at >= shared) {
				r = keep_if_wide(graph, &open[at]);
				open[at].row = 0;
			}
		}
		left += (double)value * graph->scale;
	}
	return r;
}

static void write_heading(const struct graph *graph, const struct writer *writer)
{
	int height = HEADING + graph->rows * ROW + MARGIN;
	FILE *out = graph->out;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"12\" "
		"fill=\"#15181c\">\n"
		"<pattern id=\"stripes\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\" "
		"patternTransform=\"rotate(45)\">"
		"<rect width=\"3\" height=\"6\" fill=\"#fff\" opacity=\"0.55\"/></pattern>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text x=\"%d\" y=\"24\" font-family=\"sans-serif\" font-size=\"15\">"
		"<tspan font-weight=\"bold\">",
		WIDTH, height, WIDTH, height, MARGIN);
	write_text(out, writer->measure->title ?: "Stacks", 80);
	fprintf(out, "</tspan><tspan dx=\"12\" fill=\"#5c6570\">%s %s",
		amount_of(graph->root.total, graph->column->unit).text, graph->column->name);
	fprintf(out, " in %s</tspan></text>\n",
		amount_of((int64_t)writer->duration_ns, UNIT_NANOSECONDS).text);
}

static int write_graph(const struct writer *writer, const struct call_tree *tree)
{
	size_t column = writer->measure->main_column;
	struct graph graph = {
		.out = writer->out,
		.tree = tree,
		.column = &writer->measure->columns[column],
		.root = {.total = tree->totals[column], .left = MARGIN},
		.scale = (WIDTH - 2 * MARGIN) / (double)MAX(tree->totals[column], 1),
		.rows = 1,
	};
	int r = lay_out(&graph, column);

	write_heading(&graph, writer);
	write_box(&graph, &graph.root, NULL);
	for (size_t i = 0; i < graph.count; i++)
		write_box(&graph, &graph.boxes[i], call_tree_frame(tree, graph.boxes[i].frame));
	fputs("</svg>\n", writer->out);
	free(graph.boxes);
	return r;
}

static int finish(struct writer *writer)
{
	return call_tree_writer_finish(writer, write_graph);
}

const struct format format_svg = {
	.name = "svg",
	.endings = {".svg"},
	.add = call_tree_writer_add,
	.finish = finish,
};
