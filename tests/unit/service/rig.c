#include "tests/unit/service/rig.h"

#include <fcntl.h>
#include <stdio.h>

struct rig rig;

static void echo(void *ctx, struct connection *connection, json_object *parameters)
{
	int64_t number = 0;
	int fd = -1;

	(void)ctx;
	rig.calls++;
	if (connection_get_int(connection, parameters, "number", 0, 9, &number) >= 0 &&
	    connection_get_fd(connection, parameters, "fd", &fd) >= 0)
		connection_reply(connection, json_object_get(parameters), &fd, fd >= 0);
}

static void hold(void *ctx, struct connection *connection, json_object *parameters)
{
	(void)ctx;
	(void)parameters;
	rig.held = connection;
}

static void big(void *ctx, struct connection *connection, json_object *parameters)
{
	static char text[4 * MIB];

	(void)ctx;
	rig.calls++;
	memset(text, 'x', sizeof(text) - 1);
	json_object_object_add(parameters, "text", json_text(text));
	connection_reply(connection, json_object_get(parameters), NULL, 0);
}

static void closed(void *ctx, struct connection *connection)
{
	(void)ctx;
	rig.closed++;
	if (rig.held == connection)
		connection_reply(TAKE_PTR(rig.held), NULL, NULL, 0);
}

int rig_start(const char *path, struct server **out)
{
	static const struct server_method methods[] = {
		{"Echo", echo}, {"Hold", hold}, {"Big", big}, {NULL, NULL}};

	return server_new(rig.event, path, &(struct server_settings){(gid_t)-1, 1},
			  &(struct server_handlers){methods, closed, NULL}, out);
}

static int count_open_fds(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int rig_setup(void **state)
{
	(void)state;
	rig = (struct rig){.folder = "/tmp/stackd-unit-XXXXXX", .open_fds = count_open_fds()};
	if (!mkdtemp(rig.folder) || sd_event_new(&rig.event) < 0)
		return -1;
	rig.address.sun_family = AF_UNIX;
	snprintf(rig.address.sun_path, sizeof(rig.address.sun_path), "%s/socket", rig.folder);
	return rig_start(rig.address.sun_path, &rig.server);
}

int rig_teardown(void **state)
{
	(void)state;
	server_free(rig.server);
	sd_event_unref(rig.event);
	return rmdir(rig.folder) == 0 && count_open_fds() == rig.open_fds ? 0 : -1;
}

void rig_settle(void)
{
	for (int turns = 0; sd_event_run(rig.event, 0) > 0; turns++)
		if (turns > 10000)
			fail_msg("the event loop spins");
}

int peer_connect(void)
{
	int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	assert_int_equal(connect(peer, (struct sockaddr *)&rig.address, sizeof(rig.address)), 0);
	return peer;
}

void peer_send(int peer, const char *text, int fd, size_t copies)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(VARLINK_MAX_FDS * sizeof(int))];
	} control = {{CMSG_LEN(copies * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
	struct iovec rest = {(char *)text, strlen(text) + 1};
	struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control};

	for (size_t i = 0; i < copies; i++)
		memcpy(control.bytes + CMSG_LEN(i * sizeof(fd)), &fd, sizeof(fd));
	message.msg_controllen = copies ? control.header.cmsg_len : 0;
	for (;;) {
		ssize_t size = sendmsg(peer, &message, MSG_NOSIGNAL);

		assert_true(size > 0);
		rest = (struct iovec){(char *)rest.iov_base + size, rest.iov_len - (size_t)size};
		if (!rest.iov_len)
			return;
		rig_settle();
	}
}

const char *peer_receive(int peer)
{
	static char text[8192];
	ssize_t size;

	rig_settle();
	size = recv(peer, text, sizeof(text) - 1, MSG_PEEK);
	if (size <= 0)
		return size == 0 ? "EOF" : "";
	text[size] = '\0';
	recv(peer, text, strlen(text) + 1, 0);
	return text;
}

const char *peer_call(int peer, const char *text)
{
	peer_send(peer, text, -1, 0);
	return peer_receive(peer);
}
