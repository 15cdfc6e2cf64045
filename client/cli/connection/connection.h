/* A session with the named daemon, with the system's, or failing both with a private one. */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/connection/private_daemon.h"

struct connection {
	struct stackd *session;
	const char *socket;
	struct private_daemon private_daemon;
};

/*
 * Sets `connection->socket`, starting a private daemon if the options and $STACKD_SOCKET name no
 * socket, and either nothing listens at the default one or they have debug folders.
 */
int connection_find_daemon(struct connection *connection, const struct common_options *options);

/* The same, but it does not wait for a private daemon, or mention it. */
int connection_start_daemon(struct connection *connection, const struct common_options *options);
void connection_mention_private_daemon(void);

/* Opens the session at that socket. On failure it prints nothing: see stackd_last_error(). */
int connection_open(struct connection *connection, struct stackd_opts opts);
void connection_end_session(struct connection *connection);

/* Also stops the private daemon. */
void connection_close(struct connection *connection);
