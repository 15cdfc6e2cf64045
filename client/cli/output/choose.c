/* Which format a name or the ending of a file's name stands for. */
#include "client/cli/base/message.h"
#include "client/cli/output/format.h"

#define GZIP_ENDING ".gz"
#define PLAIN_PPROF_ENDING ".pb"

const struct format *const event_formats[] = {
	&format_text,	 &format_json,	     &format_folded,
	&format_summary, &format_pprof,	     &format_html,
	&format_svg,	 &format_speedscope, NULL,
};
const struct format *const total_formats[] = {
	&format_summary, &format_json, &format_folded,	   &format_pprof,
	&format_html,	 &format_svg,  &format_speedscope, NULL,
};

/* Endings that promise what stackctl can't write. Any other, such as .out, promises nothing. */
static const char *const packings[] = {
	".zst", ".zstd", ".xz", ".bz2", ".lz4", ".lz",	 ".lzma", ".br",
	".z",	".zip",	 ".7z", ".tar", ".tgz", ".svgz", NULL,
};
static const char *const foreign_formats[] = {
	".png",	      ".jpg", ".jpeg",	 ".gif",     ".webp",	    ".bmp",	".tif",
	".tiff",      ".pdf", ".ps",	 ".eps",     ".dot",	    ".csv",	".tsv",
	".xlsx",      ".xml", ".xhtml",	 ".yaml",    ".yml",	    ".toml",	".jfr",
	".otlp",      ".db",  ".sqlite", ".parquet", ".cpuprofile", ".pftrace", ".perfetto-trace",
	".callgrind", NULL,
};

static bool ends_in(const char *path, size_t length, const char *ending)
{
	size_t size = strlen(ending);

	return length >= size && !strncasecmp(path + length - size, ending, size);
}

/* The one of the NULL-ended `endings` that `path` has, before any .gz. */
static const char *find_ending(const char *path, const char *const *endings)
{
	size_t length = strlen(path);

	if (ends_in(path, length, GZIP_ENDING))
		length -= strlen(GZIP_ENDING);
	while (*endings && !ends_in(path, length, *endings))
		endings++;
	return *endings;
}

static void append(char *list, size_t size, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%s", used ? ", " : "", item);
}

static const struct format *find_by_name(const struct format *const *formats, const char *name)
{
	char names[256] = "";

	for (; *formats; formats++) {
		if (streq(name, (*formats)->name))
			return *formats;
		append(names, sizeof(names), (*formats)->name);
	}
	say("unknown format '%s'; choose one of %s", name, names);
	return NULL;
}

/* The longest ending wins, as .speedscope.json does over .json. */
static const struct format *find_by_ending(const struct format *const *formats, const char *path)
{
	const struct format *found = NULL;
	size_t longest = 0;

	for (; path && *formats; formats++) {
		size_t length = strlen(find_ending(path, (*formats)->endings) ?: "");

		if (length > longest) {
			found = *formats;
			longest = length;
		}
	}
	return found;
}

bool format_is_implied(const struct format *const *formats, const char *path)
{
	return find_by_ending(formats, path);
}

static bool refuses_ending(const struct format *const *formats, const char *path, bool is_named)
{
	const char *ending = find_ending(path, packings)
				     ?: is_named ? NULL
						 : find_ending(path, foreign_formats);
	char endings[256] = "";

	if (!ending)
		return false;
	for (; *formats; formats++)
		for (const char *const *known = (*formats)->endings; *known; known++)
			if (!streq(*known, ".txt") || !*endings)
				append(endings, sizeof(endings), *known);
	say("can't write a %s file; end the name in one of %s, and add " GZIP_ENDING
	    " to compress it",
	    ending, endings);
	return true;
}

const struct format *format_choose(const struct format *const *formats, const char *name,
				   const char *path)
{
	const struct format *format;

	if (path && refuses_ending(formats, path, name))
		return NULL;
	format = name ? find_by_name(formats, name) : find_by_ending(formats, path) ?: *formats;
	if (format && format->binary && !path && isatty(STDOUT_FILENO)) {
		say("%s is binary and would garble the terminal; give -o FILE", format->name);
		return NULL;
	}
	return format;
}

bool format_is_compressed(const struct format *format, const char *path)
{
	size_t length = path ? strlen(path) : 0;

	return ends_in(path, length, GZIP_ENDING) ||
	       (format == &format_pprof && !ends_in(path, length, PLAIN_PPROF_ENDING));
}
