#include "client/cli/record/record.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "client/cli/base/stall.h"
#include "client/cli/connection/connection.h"
#include "client/cli/record/hold.h"
#include "client/cli/record/progress.h"
#include "client/cli/record/selection.h"
#include "diagnosis/load_failure.h"
#include "proto/pace.h"
#include "proto/priority.h"

#define TICK_MS 250
#define SHORT_TICK_MS 50
#define SYNC_MS 60000
#define QUIET_WAIT_MS 1000
#define RING_SIZE (32 * MIB)	   /* holds the events while a slow terminal blocks us */
#define TOTALS_RING_SIZE (4 * MIB) /* only stacks come, and those wait in the daemon if need be */

struct recording {
	const struct record_options *options;
	const struct source *source;
	struct target *target;
	struct bpf_object_skeleton *skeleton;
	struct selection selection;
	struct connection connection;
	pid_t holder;
	struct sink sink;
	struct totals totals;
	int signal_fd;
	struct signalfd_siginfo signal; /* the one that ended it, or zeroes */
	uint64_t deadline_ns;
	bool is_hurried; /* by a further signal */
	char program[PATH_MAX];
	struct progress progress;
	struct pace pace;
	int nice; /* as it was started with */
};

static void recording_free(struct recording *recording)
{
	hold_stop(&recording->holder);
	sink_free(&recording->sink);
	unnamed_free(&recording->sink.unnamed);
	refusals_free(&recording->sink.refusals);
	totals_close(&recording->totals);
	connection_close(&recording->connection);
	selection_close(&recording->selection);
	closep(&recording->signal_fd);
	stall_watch(NULL, NULL);
}

static int load(struct recording *recording)
{
	struct bpf_object_skeleton *skeleton = recording->skeleton;
	struct brake *brake = &recording->sink.brake;
	int r;

	selection_prepare(*skeleton->obj, recording->target);
	if (recording->target->mode == SELECT_COMMAND)
		hold_prepare(*skeleton->obj);
	load_failure_reset();
	r = bpf_object__load_skeleton(skeleton)
		    ?: selection_open(&recording->selection, *skeleton->obj, recording->target);
	r = r ?: totals_open(&recording->totals, *skeleton->obj);
	if (r < 0)
		return fail(r, "can't load the BPF programs: %s", load_failure_text(r));
	if (recording->options->threads || recording->options->keeps_time)
		recording->totals.state->key_parts =
			KEY_THREAD | (recording->options->keeps_time ? KEY_TIME : 0);
	brake->settings = &recording->totals.state->brake;
	brake->settings->max_delay_ns = recording->source->max_delay_ns;
	brake->waits_for_output = recording->target->mode == SELECT_COMMAND;
	return 0;
}

static int connect_and_bind(struct recording *recording)
{
	const struct record_options *options = recording->options;
	struct connection *connection = &recording->connection;
	struct stackd_opts opts = {
		.max_depth = options->max_depth,
		.max_stacks = options->max_stacks,
		.ring_size = recording->source->streams ? RING_SIZE : TOTALS_RING_SIZE,
		.lines = options->lines,
		.batched = !recording->source->streams && !recording->source->is_live,
	};
	int r = connection_find_daemon(connection, &options->common);

	if (r == 0 && recording->target->mode == SELECT_COMMAND)
		r = hold_start(&recording->holder, *recording->skeleton->obj, connection->socket,
			       &recording->target->files.needed);
	if (r < 0)
		return r;
	sink_subscribe(&recording->sink, &opts);
	r = connection_open(connection, opts)
		    ?: stackd_bind(connection->session, *recording->skeleton->obj);
	return r < 0 ? fail(r, "%s", stackd_last_error()) : 0;
}

/* Until now there was nothing to write, and a signal simply killed stackctl. */
static int catch_signals(struct recording *recording)
{
	struct sigaction hangup;
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	/* Unless this runs under nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	recording->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return recording->signal_fd < 0 ? fail_errno("can't catch signals: %m") : 0;
}

static bool take_signal(const struct recording *recording, struct signalfd_siginfo *signal)
{
	return read(recording->signal_fd, signal, sizeof(*signal)) > 0;
}

static void start_clock(struct recording *recording)
{
	uint64_t duration = recording->options->duration_ns;

	recording->deadline_ns = duration ? now_ns() + duration : UINT64_MAX;
}

/* A write is waiting for its reader. The recording ends on time all the same. */
static enum patience on_stall(void *context)
{
	struct recording *recording = context;
	struct signalfd_siginfo further;

	if (recording->signal.ssi_signo)
		recording->is_hurried |= take_signal(recording, &further);
	else if (!take_signal(recording, &recording->signal) && now_ns() < recording->deadline_ns)
		return PATIENCE_ENDLESS;
	if (recording->sink.started_ns)
		selection_set(&recording->selection, SELECT_NONE, 0);
	return recording->is_hurried ? PATIENCE_NONE : PATIENCE_SHORT;
}

static struct main_program name_program(struct recording *recording)
{
	bool is_known = locate_program(&recording->target->files, recording->program);

	return (struct main_program){.pid = recording->target->pid,
				     .path = is_known ? recording->program : NULL};
}

/* Attaching comes before connecting, so that a bad probe is reported before a daemon is started. */
static int start(struct recording *recording)
{
	const struct source *source = recording->source;
	struct target *target = recording->target;
	int r = target_prepare(target) ?: sink_prepare(&recording->sink) ?: load(recording);

	r = r ?: source->attach(source->context, target);
	r = r ?: connect_and_bind(recording);
	r = r ?: target_watch(target, recording->connection.session);
	if (r == 0 && source->look_ahead) {
		selection_set(&recording->selection, target->mode, target->pid);
		source->look_ahead(source->context, target, recording->connection.session);
	}
	r = r ?: catch_signals(recording);
	r = r
		    ?: sink_open(&recording->sink, recording->connection.session,
				 name_program(recording));
	if (r < 0)
		return r;
	recording->nice = priority_raise(); /* the command was forked before, and keeps its own */
	sink_start_clock(&recording->sink);
	start_clock(recording);
	if (source->begin)
		source->begin(source->context, recording->sink.started_ns);
	selection_set(&recording->selection, target->mode, target->pid);
	if (target->mode == SELECT_COMMAND)
		return child_release(&target->child);
	say("%s; Ctrl-C ends it", source->activity);
	return 0;
}

static bool shares_terminal(const struct recording *recording)
{
	const struct output_list *outputs = &recording->options->outputs;

	for (size_t i = 0; i < outputs->count; i++)
		if (!outputs->all[i].format->finish && !outputs->all[i].path)
			return true;
	return recording->target->mode == SELECT_COMMAND;
}

static void show_progress(struct recording *recording)
{
	volatile struct totals_state *state = recording->totals.state;
	struct summary so_far = {.samples = state->samples + state->events,
				 .stacks = recording->sink.summary.stacks};

	progress_show(&recording->progress, &so_far, recording->source->noun,
		      now_ns() - recording->sink.started_ns);
}

static void sleep_until(uint64_t time_ns)
{
	struct timespec until = {(time_t)(time_ns / NS_PER_SEC), (long)(time_ns % NS_PER_SEC)};

	if (time_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static int deliver(struct recording *recording)
{
	uint64_t started = now_ns();
	int r = stackd_poll(recording->connection.session, 0);

	sink_flush(&recording->sink);
	if (r > 0)
		sleep_until(pace_count(&recording->pace, r, started));
	return r < 0 && r != -EINTR ? fail(r, "%s", stackd_last_error()) : 0;
}

static int gather(struct recording *recording)
{
	const struct source *source = recording->source;
	uint64_t now = now_ns(), next_progress = now;
	uint64_t deadline = recording->deadline_ns;
	struct pollfd watched[] = {
		{.fd = target_next_pidfd(recording->target), .events = POLLIN},
		{.fd = recording->signal_fd, .events = POLLIN},
		{.fd = stackd_fd(recording->connection.session), .events = POLLIN},
		{.fd = source->descriptor ? source->descriptor(source->context) : -1,
		 .events = POLLIN},
	};
	int r = 0;

	if (!source->is_live)
		progress_begin(&recording->progress, shares_terminal(recording));
	if (source->on_ready)
		source->on_ready(source->context);
	if (recording->target->pidfd_count && watched[0].fd < 0)
		deadline = now;
	for (; now < deadline && r == 0 && !sink_has_failed(&recording->sink) &&
	       !recording->signal.ssi_signo;
	     now = now_ns()) {
		uint64_t left_ms = (deadline - now) / NS_PER_MS + 1;
		int tick_ms = totals_are_filling(&recording->totals) ? SHORT_TICK_MS : TICK_MS;

		poll(watched, ARRAY_SIZE(watched), (int)MIN(left_ms, (uint64_t)tick_ms));
		if (watched[0].revents)
			watched[0].fd = target_next_pidfd(recording->target);
		if ((watched[0].revents && watched[0].fd < 0) || watched[1].revents)
			break;
		if (watched[3].revents && source->on_ready)
			source->on_ready(source->context);
		if (source->on_tick)
			source->on_tick(source->context);
		r = deliver(recording) ?: totals_tend(&recording->totals);
		if (recording->progress.codes && now >= next_progress) {
			show_progress(recording);
			next_progress = now + TICK_MS * NS_PER_MS;
		}
	}
	take_signal(recording, &recording->signal);
	progress_end(&recording->progress);
	return r;
}

/* Waits for the stacks that are still on their way, unless another signal says not to. */
static int drain(struct recording *recording)
{
	struct stackd *session = recording->connection.session;
	struct signalfd_siginfo signal;
	int synced = -ETIMEDOUT, r = 0;

	for (int waited = 0; synced == -ETIMEDOUT && r == 0 && waited < SYNC_MS;
	     waited += TICK_MS) {
		synced = stackd_sync(session, TICK_MS);
		r = deliver(recording);
		if (synced == -ETIMEDOUT && take_signal(recording, &signal))
			break;
	}
	if (synced == 0 || r < 0)
		return r;
	stackd_finish(session, 0);
	return deliver(recording);
}

static int finish_output(struct recording *recording)
{
	struct stackd *session = recording->connection.session;
	struct summary *summary = &recording->sink.summary;
	const struct source *source = recording->source;
	int r = totals_finish(&recording->totals);

	if (source->finish)
		source->finish(source->context, &recording->sink);
	summary->unfollowed = recording->selection.state->unfollowed;
	summary->counters.sz = sizeof(summary->counters);
	if (stackd_counters(session, &summary->counters) < 0)
		say("failed calls may be undercounted: %s", stackd_last_error());
	return sink_close(&recording->sink) ?: r;
}

/* A command may take its time to shut down, so only a further signal kills it. */
static void wait_for_command(struct recording *recording)
{
	struct target *target = recording->target;
	struct signalfd_siginfo signal;

	if (target_has_ended(target, QUIET_WAIT_MS))
		return;
	while (take_signal(recording, &signal))
		continue;
	say("waiting for '%s' to exit; Ctrl-C kills it", target->child.argv[0]);
	while (!target_has_ended(target, TICK_MS))
		if (take_signal(recording, &signal))
			kill(target->pid, SIGKILL);
}

/* Returns the exit status to pass on. */
static int end_command(struct recording *recording)
{
	struct target *target = recording->target;
	int signal = (int)recording->signal.ssi_signo;
	bool cut_short = !target_has_ended(target, 0);

	/* A terminal sends its Ctrl-C to the command as well. */
	if (cut_short && !(signal == SIGINT && recording->signal.ssi_code == SI_KERNEL))
		kill(target->pid, signal ?: SIGTERM);
	wait_for_command(recording);
	child_reap(&target->child);
	/* To be stopped at the end of --duration is not the command's failure. */
	if (cut_short && !signal && target->child.exit_status == 128 + SIGTERM)
		return EXIT_SUCCESS;
	return target->child.exit_status;
}

uint64_t record_stack_flags(const struct record_options *options, bool with_kernel)
{
	return (with_kernel ? STACKD_F_MIXED : BPF_F_USER_STACK) |
	       (options->labels ? STACKD_F_LABELS : 0);
}

int record(const struct record_options *options, const struct source *source)
{
	CLEANUP(target_close) struct target target = {0};
	CLEANUP(recording_free)
	struct recording recording = {
		.options = options,
		.source = source,
		.target = &target,
		.sink = {options, source->convert, source->context, source->streams,
			 .measure = source->measure},
		.totals = {&recording.sink, &source->totals,
			   .is_prompt = source->streams || source->is_live, .barrier = -1},
		.signal_fd = -1,
	};
	int status = EXIT_SUCCESS;
	int r;

	/* By default, large tables would move to the heap, where each growth leaves a hole. */
	mallopt(M_MMAP_THRESHOLD, MIB);
	start_clock(&recording);
	stall_watch(on_stall, &recording);
	/* A command that can't be run gives the shell's 126 or 127. */
	if (target_open(&target, &options->target) < 0)
		return target.child.exit_status ?: EXIT_FAILURE;
	recording.skeleton = source->open(source->context, &target);
	if (!recording.skeleton || start(&recording) < 0)
		return target.child.exit_status ?: EXIT_FAILURE;
	r = gather(&recording);
	selection_set(&recording.selection, SELECT_NONE, 0);
	priority_lower(recording.nice);
	hold_stop(&recording.holder);
	recording.sink.duration_ns = now_ns() - recording.sink.started_ns;
	r = r ?: totals_stop(&recording.totals) ?: drain(&recording);
	r = finish_output(&recording) ?: r;
	connection_close(&recording.connection);
	if (r == 0)
		empty_explain(&recording.sink, &target, source->if_empty);
	if (target.mode == SELECT_COMMAND)
		status = end_command(&recording);
	unnamed_say(&recording.sink.unnamed, *recording.connection.private_daemon.socket);
	refusals_say(&recording.sink.refusals);
	summary_write(&recording.sink.summary, source->noun, stderr);
	return r < 0 ? EXIT_FAILURE : status;
}
