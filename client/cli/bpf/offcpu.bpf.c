/*
 * `stackctl offcpu`: the time from the switch away from a thread to the switch back to it. The
 * stack is taken at the first of them, the only one at which that thread's memory can be read.
 */
#include "client/cli/bpf/offcpu.h"
#include "client/cli/bpf/totals.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* In the tracepoint's prev_state. A thread with none of these could have run on. */
#define STATE_ENDED 0x30
#define STATE_BLOCKED 0xcf

#define MAX_WAITS 65536

struct trace_event_raw_sched_switch {
	long prev_state;
	int next_pid;
} __attribute__((preserve_access_index));

STACKD_MAP(stacks);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_WAITS);
	__type(key, __u32); /* the thread */
	__type(value, struct wait);
} waits SEC(".maps");

const volatile __u64 stack_flags;
const volatile __u64 min_ns;
const volatile __u64 chance; /* of taking a wait, out of 2^32 */
const volatile _Bool with_preempted;

static __always_inline void begin_wait(struct trace_event_raw_sched_switch *ctx, __u64 now)
{
	__u32 thread = bpf_get_current_pid_tgid();
	struct wait wait = {.since_ns = now};
	long state = ctx->prev_state;

	if (!thread || (state & STATE_ENDED) || !(with_preempted || (state & STATE_BLOCKED)))
		return;
	if (!selection_has_current() || bpf_get_prandom_u32() >= chance)
		return;
	total_key_of_current(&wait.key, stackd_get_stackid(ctx, &stacks, stack_flags));
	if (bpf_map_update_elem(&waits, &thread, &wait, BPF_ANY))
		tally_sample(0);
}

static __always_inline void end_wait(__u32 thread, __u64 now)
{
	struct wait *wait = bpf_map_lookup_elem(&waits, &thread);
	struct total *total;

	if (!wait)
		return;
	total = now - wait->since_ns >= min_ns ? total_for_sample(&wait->key) : NULL;
	if (total) {
		total_add(total, OFFCPU_WAITS, 1);
		total_add(total, OFFCPU_NANOSECONDS, now - wait->since_ns);
	}
	bpf_map_delete_elem(&waits, &thread);
}

SEC("tracepoint")
int on_switch(struct trace_event_raw_sched_switch *ctx)
{
	struct selection_state *state = selection_state();

	/* After the end, the waits that are left stay as they are, for stackctl to read. */
	if (state && state->mode != SELECT_NONE) {
		__u64 now = bpf_ktime_get_ns();

		end_wait(ctx->next_pid, now);
		begin_wait(ctx, now);
	}
	/* Zero would hide the event from every other tool on this tracepoint. */
	return 1;
}
