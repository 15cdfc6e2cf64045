/* `stackctl profile`: counts the samples of a perf event by stack. */
#include <linux/bpf_perf_event.h>

#include "client/cli/bpf/profile.h"
#include "proto/bounds.h"
#include "client/cli/bpf/totals.bpf.h"

const volatile _Bool is_clock;
const volatile _Bool adds_periods; /* since they differ */

struct first_total first_totals[PROFILE_FIRST_IDS];

static __always_inline int is_same_key(const struct total_key *left, const struct total_key *right)
{
	int same = left->pid == right->pid && left->tid == right->tid;

	for (unsigned i = 0; i < sizeof(left->comm); i += sizeof(__u32))
		same &= *(const __u32 *)(left->comm + i) == *(const __u32 *)(right->comm + i);
	return same;
}

/* Returns whether the sample has been counted. */
static __always_inline int count_as_first(const struct total_key *key)
{
	struct totals_state *state = get_totals_state();
	__u64 id = key->serial;
	struct first_total *first;

	if (!state || !id || id >= PROFILE_FIRST_IDS || key->time_ns)
		return 0;
	first = &ELEMENT(first_totals, id);
	if (!__sync_val_compare_and_swap(&first->samples, 0, 1)) {
		first->key.pid = key->pid;
		first->key.tid = key->tid;
		__builtin_memcpy(first->key.comm, key->comm, sizeof(key->comm));
		__sync_lock_test_and_set(&first->key.serial, id);
	} else if (is_same_key(&first->key, key)) {
		__sync_fetch_and_add(&first->samples, 1);
	} else {
		return 0;
	}
	__sync_fetch_and_add(&state->samples, 1);
	return 1;
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *ctx)
{
	struct total_key key;
	struct total *total;
	long id;

	/* Thread 0 is an idle CPU. */
	if (!(__u32)bpf_get_current_pid_tgid() || !selection_has_current() ||
	    (!is_clock && current_is_held()))
		return 0;
	id = stackd_get_stackid(ctx, &stacks, stack_flags);
	if (id == NO_STACK)
		return 0;
	total_key_of_current(&key, id);
	if (!adds_periods && count_as_first(&key))
		return 0;
	total = total_for_sample(&key);
	if (total && adds_periods)
		total_add(total, 0, (__s64)ctx->sample_period);
	return 0;
}
