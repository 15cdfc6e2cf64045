#include "client/cli/record/waits.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "client/cli/record/map_reader.h"
#include "client/cli/record/selection.h"
#include "stackctl_waits.skel.h"

#define CERTAIN 0x1p32

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct waits *waits = context;
	struct stackctl_waits_bpf *bpf = stackctl_waits_bpf__open();

	waits->bpf = bpf;
	if (!bpf)
		return fail_to_open();
	bpf->rodata->stack_flags = record_stack_flags(&waits->options, !waits->no_kernel);
	bpf->rodata->min_ns = waits->min_ns;
	bpf->rodata->chance = (uint64_t)(waits->probability * CERTAIN);
	bpf->rodata->with_preempted = waits->preempted;
	bpf->rodata->with_cpu = waits->clock.frequency;
	bpf_program__set_autoload(bpf->progs.on_tick, waits->clock.frequency);
	bpf_program__set_autoload(bpf->progs.on_exit_begun, waits->clock.frequency);
	bpf_map__set_max_entries(bpf->maps.threads, selection_max_tasks());
	if (target->mode != SELECT_COMMAND)
		bpf_map__set_max_entries(bpf->maps.earlier_waits, selection_max_tasks());
	return bpf->skeleton;
}

static int attach(void *context, const struct target *target)
{
	struct waits *waits = context;
	struct stackctl_waits_bpf *bpf = waits->bpf;

	bpf->links.on_switch =
		bpf_program__attach_raw_tracepoint(bpf->progs.on_switch, "sched_switch");
	if (!bpf->links.on_switch)
		return fail_errno("can't attach to sched_switch: %m");
	if (!waits->clock.frequency)
		return 0;
	bpf->links.on_exit_begun = bpf_program__attach(bpf->progs.on_exit_begun);
	if (!bpf->links.on_exit_begun)
		return fail_errno("can't attach to sched_process_exit: %m");
	return sampled_event_attach(&waits->clock, bpf->progs.on_tick, target);
}

/* The map refuses a thread that has been switched since the programs began to run. */
static int add_earlier_wait(void *context, const struct stackd_thread *thread)
{
	const struct waits *waits = context;
	const struct stackd_event *event = &thread->event;
	const struct record_options *options = &waits->options;
	struct earlier_wait wait = {
		.key = {.serial = MAX(event->stack_id, 0),
			.pid = event->pid,
			.tid = options->threads || options->keeps_time ? event->tid : 0},
		.is_waiting = true,
	};

	if (event->stack_id == -ESTALE || event->stack_id == -EFAULT ||
	    (thread->state == 'R' && !waits->preempted) || drand48() >= waits->probability)
		return 0;
	memcpy(wait.key.comm, event->comm, sizeof(wait.key.comm));
	waits->bpf->bss->has_earlier_waits = true;
	bpf_map_update_elem(bpf_map__fd(waits->bpf->maps.earlier_waits), &event->tid, &wait,
			    BPF_NOEXIST);
	return 0;
}

static void find_earlier_waits(void *context, const struct target *target, struct stackd *session)
{
	struct waits *waits = context;
	struct stackd_threads_opts opts = {.flags = waits->bpf->rodata->stack_flags,
					   .only_waiting = true};

	srand48((long)now_ns());
	if (target->mode != SELECT_COMMAND &&
	    target_visit_threads(target, session, opts, add_earlier_wait, waits) < 0)
		say("the waits that began before the recording are missing");
}

static void begin(void *context, uint64_t started_ns)
{
	((struct waits *)context)->bpf->bss->start_ns = started_ns;
}

static int64_t time_until_end(const struct sink *sink, uint64_t since_ns)
{
	uint64_t end = sink->started_ns + sink->duration_ns;

	return (int64_t)(end - MIN(MAX(since_ns, sink->started_ns), end));
}

/* Users look for threads that hang, so a wait that has not ended counts up to the end. */
static void add_unfinished_wait(struct totals *totals, const struct total_key *key,
				uint64_t since_ns)
{
	const struct waits *waits = totals->sink->context;
	struct total total = {1, {[OFF_CPU_NS] = time_until_end(totals->sink, since_ns)}};

	totals_add_unfinished(
		totals, key,
		(uint64_t)total.values[OFF_CPU_NS] >= waits->min_ns ? &total : &(struct total){0});
}

static void visit_thread(void *context, const void *value, const void *thread)
{
	struct totals *totals = context;
	const struct thread_time *time = value;
	const struct waits *waits = totals->sink->context;
	struct total running = {.values[ON_CPU_NS] = (int64_t)time->owed_ns};

	(void)thread;
	if (time->is_waiting)
		add_unfinished_wait(totals, &time->wait, time->since_ns);
	else
		running.values[ON_CPU_NS] += time_until_end(totals->sink, time->since_ns);
	if (waits->clock.frequency)
		totals_add_unfinished(totals, &time->last_tick, &running);
}

static void visit_earlier_wait(void *totals, const void *value, const void *thread)
{
	const struct earlier_wait *wait = value;

	(void)thread;
	if (wait->is_waiting)
		add_unfinished_wait(totals, &wait->key, 0);
}

static int list_unfinished(void *context, struct totals *totals)
{
	const struct waits *waits = context;
	const struct map_reader threads = {sizeof(uint32_t), sizeof(struct thread_time),
					   .visit = visit_thread, totals};
	const struct map_reader earlier = {sizeof(uint32_t), sizeof(struct earlier_wait),
					   .visit = visit_earlier_wait, totals};

	return map_read(bpf_map__fd(waits->bpf->maps.threads), &threads)
		       ?: map_read(bpf_map__fd(waits->bpf->maps.earlier_waits), &earlier);
}

int waits_record(struct waits *waits, struct source source)
{
	int status;

	source.context = waits;
	source.open = open_object;
	source.attach = attach;
	source.look_ahead = find_earlier_waits;
	source.begin = begin;
	source.max_delay_ns = BRAKE_IN_KERNEL_NS;
	source.totals.list_unfinished = list_unfinished;
	status = record(&waits->options, &source);
	sampled_event_close(&waits->clock);
	stackctl_waits_bpf__destroy(waits->bpf);
	return status;
}
