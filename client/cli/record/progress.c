#include "client/cli/record/progress.h"

#include "client/cli/base/util.h"

/* What is written at the start, around each text, and at the end. */
struct progress_place {
	const char *begin, *before, *after, *end;
};

static const struct progress_place line = {"", "\r\033[K", "", "\r\033[K"};

/* xterm's codes, which save the old title and bring it back. */
static const struct progress_place title = {"\033[22;2t", "\033]2;stackctl: ", "\a", "\033[23;2t"};

/* The others may print the codes as text. */
static bool has_title(void)
{
	static const char *const families[] = {"xterm",	    "screen", "tmux",	 "rxvt",
					       "alacritty", "foot",   "wezterm", "konsole"};

	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (after_prefix(getenv("TERM") ?: "", families[i]))
			return true;
	return false;
}

void progress_begin(struct progress *progress, bool terminal_is_shared)
{
	if (!isatty(STDERR_FILENO) || (terminal_is_shared && !has_title()))
		return;
	progress->place = terminal_is_shared ? &title : &line;
	dprintf(STDERR_FILENO, "%s", progress->place->begin);
}

/* In one write, so that nobody else's lands inside it. */
void progress_show(const struct progress *progress, const struct summary *summary, const char *noun,
		   uint64_t elapsed_ns)
{
	char text[128] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	if (!out)
		return;
	summary_write_progress(summary, noun, elapsed_ns, out);
	fclose(out);
	dprintf(STDERR_FILENO, "%s%s%s", progress->place->before, text, progress->place->after);
}

void progress_end(struct progress *progress)
{
	if (progress->place)
		dprintf(STDERR_FILENO, "%s", progress->place->end);
	progress->place = NULL;
}
