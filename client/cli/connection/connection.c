#include "client/cli/connection/connection.h"

#include "client/cli/base/message.h"

/* A daemon that refuses us does run, and a private one should not be the way around it. */
static bool default_daemon_serves(const struct common_options *options)
{
	CLEANUP(freep) char *status = stackd_status(NULL);

	return status ? !options->debug_dirs.count : errno != ENOENT && errno != ECONNREFUSED;
}

int connection_start_daemon(struct connection *connection, const struct common_options *options)
{
	const char *socket = options->socket ?: getenv("STACKD_SOCKET");
	int r;

	if (socket && *socket && options->debug_dirs.count)
		return fail(-EINVAL,
			    "--debug-dir is for a private daemon; add the folder to the "
			    "debug_dirs of the one at %s, or name no socket",
			    socket);
	if (socket && *socket) {
		connection->socket = socket;
		return 0;
	}
	if (default_daemon_serves(options)) {
		connection->socket = STACKD_DEFAULT_SOCKET;
		return 0;
	}
	connection->private_daemon.debug_dirs = &options->debug_dirs;
	r = private_daemon_start(&connection->private_daemon);
	if (r < 0)
		return r;
	connection->socket = connection->private_daemon.socket;
	return 0;
}

void connection_mention_private_daemon(void)
{
	say("no daemon is running, so this command uses a private one");
}

int connection_find_daemon(struct connection *connection, const struct common_options *options)
{
	int r = connection_start_daemon(connection, options);

	if (r < 0 || !connection->private_daemon.keeper)
		return r;
	r = private_daemon_wait(&connection->private_daemon);
	if (r == 0 && !options->debug_dirs.count)
		connection_mention_private_daemon();
	return r;
}

int connection_open(struct connection *connection, struct stackd_opts opts)
{
	opts.sz = sizeof(opts);
	opts.socket_path = connection->socket;
	/* stackctl polls all the time, and takes its signals through a descriptor. */
	opts.no_thread = true;
	connection->session = stackd_connect(&opts);
	return connection->session ? 0 : -errno;
}

void connection_end_session(struct connection *connection)
{
	stackd_close(connection->session);
	connection->session = NULL;
}

void connection_close(struct connection *connection)
{
	connection_end_session(connection);
	private_daemon_stop(&connection->private_daemon);
}
