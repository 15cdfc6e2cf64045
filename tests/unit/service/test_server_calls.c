/* Calls and replies on a connection. */
#include <fcntl.h>

#include "tests/unit/service/rig.h"

#define PEER CLEANUP(closep) int

#define ECHOED(number) "{\"parameters\":{\"number\":" #number "}}"
#define DESCRIBE(parameters) \
	"{\"method\":\"org.varlink.service.GetInterfaceDescription\",\"parameters\":" parameters "}"

static void test_each_request_gets_one_answer(void **state)
{
	static const char *const cases[][2] = {
		{CALL("Echo", ""), "{\"parameters\":{}}"},
		{CALL("Echo", ",\"more\":true,\"parameters\":null"), "{\"parameters\":{}}"},
		{"{\"method\":\"org.varlink.service.GetInfo\"}",
		 "[\"org.varlink.service\",\"io.stackd\"]"},
		{DESCRIBE("{\"interface\":\"io.stackd\"}"), "interface io.stackd\\n"},
		{DESCRIBE("{\"interface\":\"org.varlink.service\"}"), "method GetInfo()"},
		{DESCRIBE("{\"interface\":\"a.b\"}"),
		 "InterfaceNotFound\",\"parameters\":{\"interface\":\"a.b\"}"},
		{DESCRIBE("{}"), "org.varlink.service.InvalidParameter"},
		{"{\"method\":\"a.b.C\"}", "org.varlink.service.InterfaceNotFound"},
		{CALL("Nope", ""),
		 "MethodNotFound\",\"parameters\":{\"method\":\"io.stackd.Nope\"}"},
		{"", "not valid JSON"},
		{"hello", "not valid JSON"},
		{"[]", "not valid JSON"},
		{"{}", "needs a \\\"method\\\""},
		{"{\"method\":1}", "must be a string"},
		{CALL("Echo\\u0000x", ""), "must be a string without"},
		{CALL("Echo", ",\"parameters\":[]"), "must be an object"},
		{CALL("Echo", ",\"oneway\":1"), "must be true or false"},
		{CALL("Echo", ",\"upgrade\":true"), "no method upgrades"},
		{ECHO(10), "must be an integer from 0 to 9\",\"errno\":22}"},
		{ECHO(1.5), "io.stackd.BadRequest"},
		{ECHO("1"), "io.stackd.BadRequest"},
		{ECHO(99999999999999999999), "io.stackd.BadRequest"},
		{CALL("Echo", ",\"parameters\":{\"fd\":0}"), "which came with 0"},
	};
	PEER peer = peer_connect();

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_contains(peer_call(peer, cases[i][0]), cases[i][1]);
		assert_string_equal(peer_receive(peer), "");
	}
}

static void test_oneway_calls_get_no_answer_and_outlive_their_sender(void **state)
{
	int peer = peer_connect();

	(void)state;
	assert_string_equal(peer_call(peer, CALL("Nope", ",\"oneway\":true")), "");
	assert_string_equal(peer_call(peer, ECHO(1)), ECHOED(1));
	peer_send(peer, CALL("Echo", ",\"oneway\":true"), -1, 0);
	close(peer);
	rig_settle();
	assert_int_equal(rig.calls, 2);
	assert_int_equal(rig.closed, 1);
}

static void test_answers_keep_their_order_after_a_half_close(void **state)
{
	PEER peer = peer_connect();

	(void)state;
	peer_send(peer, CALL("Hold", ""), -1, 0);
	peer_send(peer, ECHO(2), -1, 0);
	shutdown(peer, SHUT_WR);
	assert_string_equal(peer_receive(peer), "");
	connection_fail(TAKE_PTR(rig.held), "Failed", -EIO, "a %s", "\xff");
	assert_string_equal(peer_receive(peer), "{\"error\":\"io.stackd.Failed\",\"parameters\":"
						"{\"message\":\"a \xef\xbf\xbd\",\"errno\":5}}");
	assert_string_equal(peer_receive(peer), ECHOED(2));
	assert_string_equal(peer_receive(peer), "EOF");
}

static void test_a_hang_up_is_noticed_during_a_call(void **state)
{
	int peer = peer_connect();

	(void)state;
	assert_string_equal(peer_call(peer, CALL("Hold", "")), "");
	assert_int_equal(connection_peer(rig.held)->pid, getpid());
	close(peer);
	rig_settle();
	assert_int_equal(rig.closed, 1);
}

static void test_a_reply_never_frees_its_connection(void **state)
{
	int peer = peer_connect();

	(void)state;
	peer_call(peer, CALL("Hold", ""));
	close(peer);
	connection_reply(TAKE_PTR(rig.held), NULL, NULL, 0);
	assert_int_equal(rig.closed, 0);
	rig_settle();
	assert_int_equal(rig.closed, 1);
}

static void test_descriptors_last_until_the_answer(void **state)
{
	PEER peer = peer_connect();
	int ends[2];
	char byte;

	(void)state;
	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	peer_send(peer, CALL("Hold", ""), ends[1], SERVER_MAX_FDS);
	close(ends[1]);
	rig_settle();
	assert_int_equal(read(ends[0], &byte, 1), -1);
	connection_reply(TAKE_PTR(rig.held), NULL, NULL, 0);
	assert_int_equal(read(ends[0], &byte, 1), 0);
	close(ends[0]);
}

static void test_too_many_descriptors_end_the_connection(void **state)
{
	PEER peer = peer_connect();

	(void)state;
	peer_send(peer, ECHO(1), STDERR_FILENO, SERVER_MAX_FDS + 1);
	assert_contains(peer_receive(peer), "limit of 16 descriptors");
	assert_string_equal(peer_receive(peer), "EOF");
	assert_int_equal(rig.calls, 0);
	assert_int_equal(rig.closed, 1);
}

static void test_the_size_limit_is_exact_and_its_error_arrives(void **state)
{
	static char text[8 * SERVER_MAX_MESSAGE];
	PEER peer = peer_connect();

	(void)state;
	memset(text, ' ', sizeof(text) - 1);
	memcpy(text, ECHO(1), sizeof(ECHO(1)) - 1);
	text[SERVER_MAX_MESSAGE] = '\0';
	assert_string_equal(peer_call(peer, text), ECHOED(1));
	text[SERVER_MAX_MESSAGE] = ' ';
	assert_contains(peer_call(peer, text), "limit of 262144 bytes");
	assert_string_equal(peer_receive(peer), "EOF");
}

static void test_a_peer_that_does_not_read_holds_one_reply(void **state)
{
	PEER deaf = peer_connect();
	PEER other = peer_connect();
	char chunk[65536];

	(void)state;
	for (int i = 0; i < 10; i++)
		peer_send(deaf, CALL("Big", ""), -1, 0);
	assert_string_equal(peer_call(other, ECHO(3)), ECHOED(3));
	assert_int_equal(rig.calls, 2);
	while (rig.calls == 2) {
		assert_true(read(deaf, chunk, sizeof(chunk)) > 0);
		rig_settle();
	}
}

static void test_a_busy_peer_does_not_starve_another(void **state)
{
	PEER busy = peer_connect();
	PEER other = peer_connect();

	(void)state;
	rig_settle();
	for (int i = 0; i < 100; i++)
		peer_send(busy, CALL("Echo", ",\"oneway\":true"), -1, 0);
	sd_event_run(rig.event, 0);
	peer_send(other, CALL("Hold", ""), -1, 0);
	while (!rig.held)
		assert_true(sd_event_run(rig.event, 0) > 0);
	assert_in_range(rig.calls, 1, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_each_request_gets_one_answer),
		RIG_TEST(test_oneway_calls_get_no_answer_and_outlive_their_sender),
		RIG_TEST(test_answers_keep_their_order_after_a_half_close),
		RIG_TEST(test_a_hang_up_is_noticed_during_a_call),
		RIG_TEST(test_a_reply_never_frees_its_connection),
		RIG_TEST(test_descriptors_last_until_the_answer),
		RIG_TEST(test_too_many_descriptors_end_the_connection),
		RIG_TEST(test_the_size_limit_is_exact_and_its_error_arrives),
		RIG_TEST(test_a_peer_that_does_not_read_holds_one_reply),
		RIG_TEST(test_a_busy_peer_does_not_starve_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
