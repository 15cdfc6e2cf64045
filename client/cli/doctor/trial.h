/* Tries one kind of program for real: load, attach to this process, bind, and get a stack. */
#pragma once

#include "client/cli/connection/connection.h"
#include "client/cli/doctor/kinds.h"

enum trial_result {
	TRIAL_FAILS,
	TRIAL_ATTACHES, /* and there is no daemon to go further with */
	TRIAL_WORKS,
};

struct trial {
	enum trial_result result;
	const char *route; /* "tail_call" or "extension"; NULL if it fails */
	char reason[1024]; /* why it fails, or empty */
};

/* `connection` has found its daemon, or is NULL. */
void trial_run(struct trial *trial, const struct kind *kind, struct connection *connection);
