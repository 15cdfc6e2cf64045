/* Starts the worker program as a child of the daemon, with a socket and nothing else. */
#pragma once

#include <sys/types.h>

#include "daemon/base/util.h"

struct worker_program {
	int fd;	  /* held open, so that an upgrade doesn't pair us with another version */
	int slot; /* a low descriptor, through which a child gets its socket */
};

/* Looks beside the running program, then in its installation's libexec. Logs a failure. */
int worker_program_open(struct worker_program *out);
void worker_program_close(struct worker_program *program);

struct spawned {
	pid_t pid;
	int pidfd;
	int socket;
};

/* For the event loop's thread: a worker dies with the thread that started it. */
int worker_spawn(const struct worker_program *program, char *const *argv, char *const *environment,
		 struct spawned *out);
