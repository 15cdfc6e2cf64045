/* The socket's file, and accepting. Peers of other users are left to the integration tests. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/unit/service/rig.h"

#define SOCKET_PATH rig.address.sun_path

static void assert_refused(const char *path, int error, const char *message)
{
	struct server *server = NULL;
	int r;

	capture_start();
	r = rig_start(path, &server);
	assert_contains(capture_stop(), message);
	assert_int_equal(r, error);
}

static void assert_serving(void)
{
	CLEANUP(closep) int peer = peer_connect();

	assert_string_equal(peer_call(peer, CALL("Echo", "")), "{\"parameters\":{}}");
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_mode & 0777;
}

static void test_a_second_server_leaves_the_first_alone(void **state)
{
	(void)state;
	for (int i = 0; i < 2; i++)
		assert_refused(SOCKET_PATH, -EADDRINUSE, "another stackd is already running");
	assert_serving();
}

static void test_a_live_socket_stays_and_a_stale_one_goes(void **state)
{
	int other = socket(AF_UNIX, SOCK_STREAM, 0);

	(void)state;
	server_free(TAKE_PTR(rig.server));
	assert_int_equal(bind(other, (struct sockaddr *)&rig.address, sizeof(rig.address)), 0);
	listen(other, 0);
	/* The first probe fills the backlog. */
	for (int i = 0; i < 2; i++)
		assert_refused(SOCKET_PATH, -EADDRINUSE, "another program is already listening");
	close(other);
	assert_int_equal(rig_start(SOCKET_PATH, &rig.server), 0);
	assert_serving();
}

static void test_bad_paths(void **state)
{
	char path[200];

	(void)state;
	server_free(TAKE_PTR(rig.server));
	close(creat(SOCKET_PATH, 0600));
	assert_refused(SOCKET_PATH, -ENOTSOCK, "exists and is not a socket");
	snprintf(path, sizeof(path), "%s/below", SOCKET_PATH);
	assert_refused(path, -ENOTDIR, "cannot make the socket");
	assert_int_equal(unlink(SOCKET_PATH), 0);
	snprintf(path, sizeof(path), "%s/%0108d", rig.folder, 0);
	assert_refused(path, -ENAMETOOLONG, "limit of 107 bytes");
}

static void test_modes_ignore_the_umask_and_follow_the_group(void **state)
{
	mode_t mask = umask(077);
	struct server *server = NULL;
	char path[64];

	(void)state;
	snprintf(path, sizeof(path), "%s/new/socket", rig.folder);
	assert_int_equal(rig_start(path, &server), 0);
	umask(mask);
	assert_int_equal(mode_of(path), 0600);
	server_configure(server, &(struct server_settings){getegid(), 1});
	assert_int_equal(mode_of(path), 0660);
	server_free(server);
	*strrchr(path, '/') = '\0';
	assert_int_equal(mode_of(path), 0755);
	assert_int_equal(rmdir(path), 0);
}

static void test_the_cap_on_connections(void **state)
{
	int peers[SERVER_MAX_CONNECTIONS + 40];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		peers[i] = peer_connect();
		rig_settle();
	}
	assert_string_equal(peer_receive(peers[SERVER_MAX_CONNECTIONS - 1]), "");
	assert_contains(peer_receive(peers[SERVER_MAX_CONNECTIONS]), "limit of 256 connections");
	/* A refused peer can still send its call, as clients do before they read. */
	assert_contains(peer_call(peers[ARRAY_SIZE(peers) - 1], ECHO(1)), "LimitReached");
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		close(peers[i]);
	rig_settle();
	assert_int_equal(rig.closed, SERVER_MAX_CONNECTIONS);
	assert_serving();
}

static void test_no_descriptors_left_does_not_spin(void **state)
{
	CLEANUP(closep) int peer = peer_connect();
	struct rlimit limit;

	(void)state;
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)peer + 1, limit.rlim_max});
	assert_string_equal(peer_call(peer, CALL("Echo", "")), "");
	setrlimit(RLIMIT_NOFILE, &limit);
	while (!rig.calls)
		assert_true(sd_event_run(rig.event, 60000000) > 0);
	assert_string_equal(peer_receive(peer), "{\"parameters\":{}}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_a_second_server_leaves_the_first_alone),
		RIG_TEST(test_a_live_socket_stays_and_a_stale_one_goes),
		RIG_TEST(test_bad_paths),
		RIG_TEST(test_modes_ignore_the_umask_and_follow_the_group),
		RIG_TEST(test_the_cap_on_connections),
		RIG_TEST(test_no_descriptors_left_does_not_spin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
