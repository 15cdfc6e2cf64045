/*
 * `stackctl offcpu` and `wall`: the time from the switch away from a thread to the switch back to
 * it, with the stack of the first. For `wall`, the rest of its time goes to the stacks of a clock's
 * ticks.
 *
 * The programs run before `start_ns` is set, and count nothing. Meanwhile stackctl finds the
 * threads that are waiting already.
 */
#include "client/cli/bpf/totals.bpf.h"
#include "client/cli/bpf/waits.h"

#define TASK_RUNNING 0
#define TASK_DEAD 0x80

STACKD_MAP(tick_stacks);

/* Both have room for all of the machine's threads. The second goes by stackctl's thread ids. */
DEFINE_MAP(threads, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, 1, __u32, struct thread_time);
DEFINE_MAP(earlier_waits, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, 1, __u32, struct earlier_wait);

/* The thread that is on a CPU. */
struct arrival {
	__u64 time_ns;
	__u64 is_first;
};

ARRAY_MAP(arrivals, BPF_MAP_TYPE_PERCPU_ARRAY, 0, 1, struct arrival);

const volatile __u64 min_ns;
const volatile __u64 chance; /* that a wait is sampled, out of 2^32 */
const volatile _Bool with_preempted;
const volatile _Bool with_cpu;

volatile __u64 start_ns;
volatile _Bool has_earlier_waits;

static __always_inline __u64 counted_time(__u64 since, __u64 now)
{
	__u64 start = start_ns;

	since = since > start ? since : start;
	return start && now > since ? now - since : 0;
}

static __always_inline void add_wait(const struct total_key *key, __u64 waited)
{
	struct total *total = start_ns && waited >= min_ns ? total_for_sample(key) : NULL;

	if (total)
		total_add(total, OFF_CPU_NS, waited);
}

/* For time that has no sample of its own. */
static __always_inline void add_rest(const struct total_key *key, int column, __u64 time)
{
	struct total *total = time ? total_for(key) : NULL;

	if (total)
		total_add(total, column, time);
}

static __always_inline struct thread_time *add_thread(void)
{
	static const struct thread_time zeroes;
	struct totals_state *counts = get_totals_state();
	__u32 thread = bpf_get_current_pid_tgid();

	if (bpf_map_update_elem(&threads, &thread, &zeroes, BPF_ANY) && counts)
		__sync_fetch_and_add(&counts->without_room.samples, 1);
	return bpf_map_lookup_elem(&threads, &thread);
}

/* For `wall`. Gives the current thread, whose `owed_ns` then reaches to `now`. */
static __always_inline struct thread_time *run_until(__u64 now)
{
	struct thread_time *time =
		bpf_map_lookup_elem(&threads, &(__u32){bpf_get_current_pid_tgid()});
	const struct arrival *arrival = bpf_map_lookup_elem(&arrivals, &(__u32){0});
	struct task_struct *task = current_task();

	if (!time && arrival && (time = add_thread())) {
		time->since_ns = arrival->time_ns;
		total_key_of_current(&time->last_tick, 0);
		time->last_tick.serial = SERIAL_NO_FRAMES;
		if (arrival->is_first)
			add_rest(&time->last_tick, OFF_CPU_NS,
				 counted_time(BPF_CORE_READ(task, start_time), arrival->time_ns));
	}
	if (time) {
		time->owed_ns += counted_time(time->since_ns, now);
		time->since_ns = now;
	}
	return time;
}

static __always_inline void forget_current(__u64 now)
{
	__u32 thread = bpf_get_current_pid_tgid();
	struct thread_time *time = bpf_map_lookup_elem(&threads, &thread);

	if (!time)
		return;
	add_rest(&time->last_tick, ON_CPU_NS, time->owed_ns + counted_time(time->since_ns, now));
	bpf_map_delete_elem(&threads, &thread);
}

static __always_inline void begin_wait(struct bpf_raw_tracepoint_args *ctx, __u64 now)
{
	struct task_struct *task = current_task();
	unsigned int state = BPF_CORE_READ(task, __state);
	_Bool was_preempted = (__u8)ctx->args[0] || state == TASK_RUNNING;
	struct thread_time *time;
	long id;

	if (!(__u32)bpf_get_current_pid_tgid() || (was_preempted && !with_preempted))
		return;
	if ((state & TASK_DEAD) || !selection_has_current()) {
		if (with_cpu)
			forget_current(now);
		return;
	}
	if (!with_cpu && (current_is_held() || bpf_get_prandom_u32() >= chance))
		return;
	id = stackd_get_stackid(ctx, &stacks, stack_flags);
	time = with_cpu ? run_until(now) : id == NO_STACK ? NULL : add_thread();
	if (!time)
		return;
	total_key_of_current(&time->wait, id);
	if (id == NO_STACK)
		time->wait.serial = SERIAL_NO_FRAMES;
	time->since_ns = now;
	time->runtime_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
	time->is_waiting = 1;
}

/*
 * If the current task still seems to wait, the kernel skipped us at the switch to it. The CPU time
 * that it has used since is then no part of the wait.
 */
static __always_inline void end_wait(struct task_struct *task, __u64 now, _Bool has_run)
{
	__u32 thread = BPF_CORE_READ(task, pid);
	struct thread_time *time = bpf_map_lookup_elem(&threads, &thread);

	if (!time || !time->is_waiting)
		return;
	if (has_run)
		now -= BPF_CORE_READ(task, se.sum_exec_runtime) - time->runtime_ns;
	add_wait(&time->wait, counted_time(time->since_ns, now));
	time->is_waiting = 0;
	time->since_ns = now > time->since_ns ? now : time->since_ns;
	if (!with_cpu)
		bpf_map_delete_elem(&threads, &thread);
}

static __always_inline void end_earlier_wait(const struct selection_state *state,
					     struct task_struct *task, __u64 now)
{
	static const struct earlier_wait has_run;
	int thread = visible_number(state, BPF_CORE_READ(task, thread_pid));
	struct earlier_wait *wait;

	if (thread <= 0)
		return;
	if (!start_ns) {
		bpf_map_update_elem(&earlier_waits, &thread, &has_run, BPF_ANY);
		return;
	}
	wait = bpf_map_lookup_elem(&earlier_waits, &thread);
	if (wait && wait->is_waiting) {
		add_wait(&wait->key, counted_time(0, now));
		wait->is_waiting = 0;
	}
}

/* After the end, the threads that are left stay as they are, for stackctl to read. */
static __always_inline const struct selection_state *selection_if_on(void)
{
	const struct selection_state *state = selection_state();

	return state && state->mode != SELECT_NONE ? state : NULL;
}

SEC("raw_tp")
int on_switch(struct bpf_raw_tracepoint_args *ctx)
{
	struct arrival *arrival = with_cpu ? bpf_map_lookup_elem(&arrivals, &(__u32){0}) : NULL;
	struct task_struct *next = (struct task_struct *)ctx->args[2];
	const struct selection_state *state = selection_if_on();
	__u64 now;

	if (!state)
		return 0;
	now = bpf_ktime_get_ns();
	if (!start_ns || has_earlier_waits) {
		end_earlier_wait(state, next, now);
		end_earlier_wait(state, current_task(), now);
	}
	end_wait(next, now, 0);
	end_wait(current_task(), now, 1);
	begin_wait(ctx, now);
	if (arrival)
		*arrival = (struct arrival){now, !BPF_CORE_READ(next, se.sum_exec_runtime)};
	return 0;
}

SEC("?perf_event")
int on_tick(void *ctx)
{
	__u64 now = bpf_ktime_get_ns();
	struct thread_time *time;
	struct total *total;
	long id;

	if (!start_ns || !(__u32)bpf_get_current_pid_tgid() || !selection_has_current())
		return 0;
	id = stackd_get_stackid(ctx, &tick_stacks, stack_flags);
	end_wait(current_task(), now, 1);
	time = run_until(now);
	if (!time || id == NO_STACK)
		return 0;
	total_key_of_current(&time->last_tick, id);
	time->last_tick.time_ns = time->last_tick.time_ns ? now - time->owed_ns : 0;
	total = total_for_sample(&time->last_tick);
	if (total)
		total_add(total, ON_CPU_NS, time->owed_ns);
	time->owed_ns = 0;
	return 0;
}

/* By its last switch a thread has lost its id, so one that has met no other hook is noted here. */
SEC("?raw_tp/sched_process_exit")
int on_exit_begun(void *ctx __attribute__((unused)))
{
	__u32 thread = bpf_get_current_pid_tgid();

	if (selection_has_current() && !bpf_map_lookup_elem(&threads, &thread))
		run_until(bpf_ktime_get_ns());
	return 0;
}
