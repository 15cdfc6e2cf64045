/*
 * A flame graph as one HTML file: the files of page/, and the call tree as JSON in the shape that
 * page/stacks.js describes. Names reach the page only as strings in that JSON.
 */
#include <inttypes.h>

#include "client/cli/output/call_tree.h"

/* Defines `name` as the text of a file in page/. */
#define EMBED(name, file)                                                           \
	extern const char name[] __attribute__((visibility("hidden")));             \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" PAGE_FOLDER "/" file \
		"\"\n.byte 0\n.popsection")

EMBED(page_html, "page.html");
EMBED(page_css, "page.css");
EMBED(stacks_js, "stacks.js");
EMBED(search_js, "search.js");
EMBED(graph_js, "graph.js");
EMBED(page_js, "page.js");

/* Without "<", nothing in a script element can end it or open a comment. */
static int write_string(FILE *out, const char *text)
{
	CLEANUP(freep) char *plain = readable(text);

	if (!plain)
		return -ENOMEM;
	fputc('"', out);
	for (const char *at = plain; *at; at++) {
		if (strchr("\"\\<>&", *at))
			fprintf(out, "\\u%04x", *at);
		else
			fputc(*at, out);
	}
	fputc('"', out);
	return 0;
}

static int write_frames(FILE *out, const struct call_tree *tree)
{
	int r = 0;

	fputs(",\n\"strings\":[", out);
	for (int i = 0; i < tree->strings.count && r == 0; i++) {
		fputs(i ? "," : "", out);
		r = write_string(out, call_tree_string(tree, i));
	}
	fputs("],\n\"frames\":[", out);
	for (int i = 0; i < tree->frames.count; i++) {
		const struct call_frame *frame = call_tree_frame(tree, i);

		fprintf(out, "%s[\"%s\",%d,%d,%d,%" PRIu32 "%s]", i ? "," : "", frame->kind,
			frame->name, frame->module, frame->file, frame->line,
			frame->is_guessed ? ",1" : "");
	}
	fputc(']', out);
	return r;
}

/* In sorted order, each stack adds the nodes that it does not share with the one before. */
static int write_nodes(FILE *out, const struct paths *stacks, const int *sorted)
{
	CLEANUP(freep) int64_t *nodes = calloc(stacks->current_capacity + 1, sizeof(*nodes));
	int64_t count = 0; /* `nodes` has this for each depth, just after its last node */

	if (!nodes)
		return -ENOMEM;
	fputs(",\n\"nodes\":[", out);
	for (int i = 0; i < stacks->count; i++) {
		size_t depth = paths_shared(stacks, i ? sorted[i - 1] : PATH_NONE, sorted[i]);

		for (struct path path = paths_get(stacks, sorted[i]); depth < path.length;
		     depth++) {
			fputs(count ? "," : "", out);
			nodes[depth + 1] = ++count;
			fprintf(out, "%" PRId64 ",%d", count - nodes[depth], path.steps[depth]);
		}
	}
	fputc(']', out);
	return 0;
}

static void write_values(FILE *out, const struct paths *stacks, const int *sorted, size_t column)
{
	for (int i = 0; i < stacks->count; i++) {
		size_t depth = paths_shared(stacks, i ? sorted[i - 1] : PATH_NONE, sorted[i]);

		fputs(i ? "," : "", out);
		for (size_t length = paths_get(stacks, sorted[i]).length; ++depth < length;)
			fputs("0,", out);
		fprintf(out, "%" PRId64, paths_sums(stacks, sorted[i]).of[column]);
	}
}

static int write_tree(FILE *out, const struct call_tree *tree, const struct measure *measure)
{
	CLEANUP(freep) int *sorted = call_tree_sort(tree);

	if (!sorted || write_nodes(out, &tree->stacks, sorted) < 0)
		return -ENOMEM;
	fputs(",\n\"columns\":[", out);
	for (size_t column = 0; column < column_count(measure); column++) {
		const struct column *about = &measure->columns[column];

		fprintf(out, "%s{\"name\":\"%s\",\"unit\":\"%s\",\"title\":", column ? ",\n" : "",
			about->name, unit_name(about->unit));
		if (write_string(out, measure->column_titles[column] ?: measure->title ?: "Stacks") < 0)
			return -ENOMEM;
		fputs(",\"values\":[", out);
		write_values(out, &tree->stacks, sorted, column);
		fputs("]}", out);
	}
	fputs("]}", out);
	return 0;
}

/* Copies the template up to `marker`, and returns what follows that. */
static const char *copy_to(FILE *out, const char *template, const char *marker)
{
	const char *end = strstr(template, marker);

	fwrite(template, 1, end - template, out);
	return end + strlen(marker);
}

static int write_page(const struct writer *writer, const struct call_tree *tree)
{
	FILE *out = writer->out;
	const char *rest = copy_to(out, page_html, "@STYLE@");
	int r;

	fputs(page_css, out);
	rest = copy_to(out, rest, "@DATA@");
	fprintf(out, "{\"startMs\":%" PRIu64 ",\"durationNs\":%" PRIu64 ",\"mainColumn\":%zu",
		writer->start_ns / NS_PER_MS, writer->duration_ns, writer->measure->main_column);
	r = write_frames(out, tree) ?: write_tree(out, tree, writer->measure);
	if (r < 0)
		return r;
	rest = copy_to(out, rest, "@SCRIPT@");
	fprintf(out, "%s\n%s\n%s\n%s%s", stacks_js, search_js, graph_js, page_js, rest);
	return 0;
}

static int finish(struct writer *writer)
{
	return call_tree_writer_finish(writer, write_page);
}

const struct format format_html = {
	.name = "html",
	.endings = {".html", ".htm"},
	.add = call_tree_writer_add,
	.finish = finish,
};
