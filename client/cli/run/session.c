#include "client/cli/run/session.h"

#include <inttypes.h>
#include <sys/param.h>

#include "client/cli/base/message.h"

#define FINISH_MS 2000

/* How long a probed process is remembered. Its pid can hardly be reused so soon. */
#define PROBED_NS (10 * NS_PER_SEC)

static void on_use(void *context, const struct stack_use *use)
{
	struct session *session = context;

	stacks_add_use(&session->stacks, use);
	if (session->has_names)
		names_add_use(&session->names, use);
}

static void watch(const struct session *session, pid_t pid)
{
	int r = stackd_watch_pid(session->connection.session, pid);

	if (r < 0 && r != -ESRCH)
		say("%s", stackd_last_error());
	else if (r == 0 && session->options->common.verbose)
		say("process %d is indexed", pid);
}

int session_connect(struct session *session)
{
	struct connection *connection = &session->connection;
	const struct run_options *options = session->options;
	struct stackd_opts opts = {0};
	int r;

	if (connection->session)
		return 0;
	if (session->has_no_daemon || (connection->private_daemon.keeper &&
				       private_daemon_wait(&connection->private_daemon))) {
		session->has_no_daemon = true;
		return -ESRCH;
	}
	stacks_subscribe(&session->stacks, &opts);
	r = connection_open(connection, opts);
	if (r < 0)
		return fail(r, "%s", stackd_last_error());
	session->stacks.session = connection->session;
	for (size_t i = 0; i < options->pids.count; i++)
		watch(session, options->pids.pids[i]);
	for (size_t i = 0; i < session->probed.count; i++)
		watch(session, session->probed.pids[i]);
	for (size_t i = 0; i < options->cgroup_count; i++)
		if (stackd_watch_cgroup(connection->session, options->cgroups[i]) < 0)
			say("%s", stackd_last_error());
	return 0;
}

int session_open(struct session *session, const struct run_options *options)
{
	int r;

	*session = (struct session){
		.options = options,
		.has_targets = options->pids.count || options->cgroup_count,
		.connection.private_daemon.serves_a_tool = true,
		.stubs = {.on_use = on_use, .context = session},
		.stacks = {.stubs = &session->stubs, .limit = options->max_stacks},
		.names.stacks = &session->stacks,
	};
	r = connection_start_daemon(&session->connection, &options->common);
	if (r < 0 || !session->connection.private_daemon.keeper)
		return r ?: session_connect(session);
	connection_mention_private_daemon();
	return 0;
}

void session_watch(struct session *session, pid_t pid)
{
	if (session->connection.session && now_ns() > session->probed_ns + PROBED_NS) {
		pid_list_free(&session->probed);
		session->probed_ns = now_ns();
	}
	for (size_t i = 0; i < session->probed.count; i++)
		if (session->probed.pids[i] == pid)
			return;
	pid_list_add(&session->probed, pid);
	if (session->connection.session)
		watch(session, pid);
}

int session_work(struct session *session, bool has_news)
{
	uint64_t next, now;

	if (has_news)
		stacks_update(&session->stacks);
	if (stacks_sweep(&session->stacks))
		names_prune(&session->names);
	next = session->stacks.next_sweep_ns;
	now = now_ns();
	return next ? (int)((MAX(next, now) - now) / NS_PER_MS) + 1 : -1;
}

static void write_if_any(uint64_t count, const char *what)
{
	if (count)
		fprintf(stderr, ", %" PRIu64 " %s", count, what);
}

void session_report(struct session *session)
{
	const struct stack_counts *counts = &session->stacks.counts;
	uint64_t by_helper, distinct;

	if (!session->rewritten) {
		say("%s", session->unchanged ? "no program could be rewritten"
					     : "the tool loaded no program that takes user stacks");
		return;
	}
	stackd_finish(session->connection.session, FINISH_MS);
	stacks_update(&session->stacks);
	refusals_say(&session->stacks.refusals);
	by_helper = session->stubs.state->by_helper;
	distinct = counts->all - counts->repeated;
	fprintf(stderr, "stackctl: %" PRIu64 " program%s rewritten", session->rewritten,
		plural(session->rewritten));
	write_if_any(session->unchanged, "not");
	fprintf(stderr,
		"; %" PRIu64 " stack%s, %" PRIu64 " cut short by the tool, %" PRIu64
		" incomplete, %" PRIu64 " lost",
		distinct, plural(distinct), counts->cut_short, counts->incomplete, counts->lost);
	write_if_any(counts->dropped, "dropped past --max-stacks");
	write_if_any(counts->repeated, "repeated before their code was indexed");
	fprintf(stderr, "; %" PRIu64 " call%s left to the kernel's helper\n", by_helper,
		plural(by_helper));
}

void session_close(struct session *session)
{
	connection_close(&session->connection);
	names_free(&session->names);
	stacks_free(&session->stacks);
	stubs_close(&session->stubs);
	pid_list_free(&session->probed);
	intern_free(&session->probed_files);
}
