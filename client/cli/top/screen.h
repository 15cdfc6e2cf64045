/* Draws `top`'s table with ncurses, and follows the keys. */
#pragma once

#include "client/cli/top/table.h"

/* It starts as zeros. */
struct top_screen {
	struct screen *terminal; /* ncurses' SCREEN */
	bool is_shown;
	struct table table;
	struct focus focus;
	bool by_total, is_paused;
	bool has_chosen; /* until then the cursor stays on the hottest function */
	struct table_row chosen;
	struct table_rows rows;
};

/* Checks that there is a terminal that can show it, and leaves that as it is. Reports a failure. */
int screen_open(struct top_screen *screen);

void screen_next_second(struct top_screen *screen);

/* Takes the keys that wait, and draws. Returns false if the user has quit. */
bool screen_update(struct top_screen *screen, const struct measure *measure);

/* Gives the terminal back. It may be called again. */
void screen_close(struct top_screen *screen);
