#include "client/cli/top/screen.h"

#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <sys/param.h>

#include "client/cli/base/message.h"
#include "client/cli/output/amount.h"

#define KEY_ESCAPE 27
#define ESCAPE_WAIT_MS 25
#define PROCESSES_SHOWN 5
#define OTHER_LINES                                                                  \
	6 /* than rows: the heading, two section heads with a gap each, and the keys \
	   */

int screen_open(struct top_screen *screen)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return fail(-ENOTTY,
			    "top needs a terminal; to write to a file or a pipe, use stackctl "
			    "profile");
	setlocale(LC_CTYPE, "");
	screen->terminal = newterm(NULL, stdout, stdin);
	if (!screen->terminal)
		return fail(-ENOTTY, "the terminal '%s' is unknown; set $TERM to one such as xterm",
			    getenv("TERM") ?: "");
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_WAIT_MS);
	curs_set(0);
	endwin();
	screen->focus.process = -1;
	return 0;
}

/* Names come from traced processes, so they are escaped. What is too long is cut. */
static PRINTF(3) void put_line(int line, chtype style, const char *format, ...)
{
	CLEANUP(freep) char *plain = NULL;
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	plain = readable(text);
	mvinsstr(line, 0, plain ?: "");
	mvchgat(line, 0, -1, style, 0, NULL);
}

static const char *function_name(const struct top_screen *screen, int function)
{
	const struct call_tree *tree = &screen->table.tree;

	return call_tree_string(tree, call_tree_frame(tree, function)->name);
}

static size_t cursor_of(const struct top_screen *screen)
{
	const struct table_rows *rows = &screen->rows;

	for (size_t i = 0; screen->has_chosen && i < rows->count; i++)
		if (rows->all[i].is_process == screen->chosen.is_process &&
		    rows->all[i].number == screen->chosen.number)
			return i;
	return rows->process_count < rows->count ? rows->process_count : 0;
}

static void put_row(const struct top_screen *screen, int line, const struct table_row *row,
		    chtype style)
{
	const struct call_tree *tree = &screen->table.tree;
	double self = 100 * (double)row->self / (double)screen->rows.total;
	double total = 100 * (double)row->total / (double)screen->rows.total;

	if (row->is_process) {
		const struct process *process = intern_key(&screen->table.processes, row->number);

		put_line(line, style, "%6.1f%% %8" PRIu32 "  %s", total, process->pid,
			 process->comm);
	} else {
		const struct call_frame *frame = call_tree_frame(tree, row->number);
		const char *place =
			last_component(call_tree_string(tree, frame->file ?: frame->module));
		char first[16] = "";

		if (!screen->focus.length)
			snprintf(first, sizeof(first), "%.1f%%", self);
		put_line(line, style, "%7s %7.1f%%  %s  [%s%s%s]", first, total,
			 function_name(screen, row->number), frame->kind, *place ? " " : "", place);
	}
}

/* Draws up to `room` of the rows from `first` to `end`, among them the cursor's. */
static void put_rows(const struct top_screen *screen, int line, size_t first, size_t end,
		     size_t room)
{
	size_t cursor = cursor_of(screen);

	if (cursor < end && cursor >= first + room)
		first = cursor + 1 - room;
	for (size_t i = first; i < MIN(end, first + room); i++)
		put_row(screen, line++, &screen->rows.all[i], i == cursor ? A_REVERSE : A_NORMAL);
}

static void draw(const struct top_screen *screen, const struct measure *measure)
{
	const struct column *column = &measure->columns[measure->main_column];
	const struct table_rows *rows = &screen->rows;
	const struct focus *focus = &screen->focus;
	int room = MAX(LINES - OTHER_LINES, 2);
	int processes = MIN(MIN((int)rows->process_count, PROCESSES_SHOWN), room / 2);
	char chain[512] = "";

	for (size_t i = 0; i < focus->length; i++)
		snprintf(chain + strlen(chain), sizeof(chain) - strlen(chain), "%s%s",
			 i ? " < " : " OF ", function_name(screen, focus->chain[i]));
	erase();
	put_line(0, A_BOLD, "%s: %s %s in the last %d s%s", measure->title,
		 amount_of(rows->total, column->unit).text, column->name, TABLE_SECONDS,
		 screen->is_paused ? ", paused" : "");
	put_line(2, A_UNDERLINE, "  SHARE      PID  PROCESS");
	put_rows(screen, 3, 0, rows->process_count, processes);
	put_line(processes + 4, A_UNDERLINE, "%s%s",
		 focus->length ? "           SHARE  CALLERS" : "   SELF    TOTAL  FUNCTION", chain);
	put_rows(screen, processes + 5, rows->process_count, rows->count, room - processes);
	move(LINES - 1, 0);
	clrtoeol();
	put_line(LINES - 1, A_DIM,
		 "Enter callers or one process   Left back   s sort by %s   Space pause   q quit",
		 screen->by_total ? "self" : "total");
	refresh();
}

static void move_cursor(struct top_screen *screen, int steps)
{
	int to = MIN(MAX((int)cursor_of(screen) + steps, 0), (int)screen->rows.count - 1);

	screen->has_chosen = to >= 0;
	if (to >= 0)
		screen->chosen = screen->rows.all[to];
}

static void go_in(struct top_screen *screen)
{
	struct focus *focus = &screen->focus;

	move_cursor(screen, 0);
	if (!TAKE(screen->has_chosen, false))
		return;
	if (screen->chosen.is_process)
		focus->process = screen->chosen.number;
	else if (focus->length < MAX_CHAIN)
		focus->chain[focus->length++] = screen->chosen.number;
}

static void go_back(struct top_screen *screen)
{
	struct focus *focus = &screen->focus;

	screen->chosen.is_process = !focus->length;
	screen->chosen.number =
		focus->length ? focus->chain[--focus->length] : TAKE(focus->process, -1);
	screen->has_chosen = true;
}

static void take_key(struct top_screen *screen, int key)
{
	switch (key) {
	case KEY_UP:
	case KEY_DOWN:
		move_cursor(screen, key == KEY_UP ? -1 : 1);
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		move_cursor(screen, (key == KEY_PPAGE ? -LINES : LINES) / 2);
		break;
	case '\n':
	case KEY_ENTER:
	case KEY_RIGHT:
		go_in(screen);
		break;
	case KEY_ESCAPE:
	case KEY_BACKSPACE:
	case KEY_LEFT:
		go_back(screen);
		break;
	default:
		screen->by_total ^= key == 's';
		screen->is_paused ^= key == ' ';
	}
}

void screen_next_second(struct top_screen *screen)
{
	if (screen->is_paused)
		return;
	if (table_advance(&screen->table)) {
		screen->focus = (struct focus){.process = -1};
		screen->has_chosen = false;
	}
	/* The daemon may have written to the terminal. */
	redrawwin(stdscr);
}

bool screen_update(struct top_screen *screen, const struct measure *measure)
{
	int key = ERR;

	screen->is_shown = true;
	do {
		take_key(screen, key);
		free(screen->rows.all);
		table_list(&screen->table, &screen->focus, screen->by_total, &screen->rows);
		draw(screen, measure);
	} while ((key = getch()) != ERR && key != 'q');
	return key != 'q' && isatty(STDIN_FILENO);
}

void screen_close(struct top_screen *screen)
{
	if (TAKE(screen->is_shown, false))
		endwin();
	if (screen->terminal)
		delscreen(TAKE_PTR(screen->terminal));
	free(TAKE_PTR(screen->rows.all));
	table_free(&screen->table);
}
