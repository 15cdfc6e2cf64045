/*
 * A daemon for the length of one command. Between it and stackctl stands a keeper process, in a
 * session of its own, which stops the daemon and removes its folder however stackctl ends.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#include "client/cli/base/options.h"

struct private_daemon {
	const struct debug_dirs *debug_dirs;
	pid_t keeper; /* 0 if there is none */
	/* For `run`, which sets it: the daemon loads only the tool's entries, and comes back if
	 * killed. */
	bool serves_a_tool;
	char socket[sizeof(((struct sockaddr_un *)0)->sun_path)];
};

/* Call it from the main thread. */
int private_daemon_start(struct private_daemon *daemon);

/* Returns once the daemon answers at `socket`. */
int private_daemon_wait(struct private_daemon *daemon);

/* Returns once nothing is left of it. */
void private_daemon_stop(struct private_daemon *daemon);
