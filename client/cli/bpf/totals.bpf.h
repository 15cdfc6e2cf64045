/* Adds samples up in the kernel, by stack id and thread name. record/totals.c is the other half. */
#pragma once

#include <linux/errno.h>

#include "client/cli/bpf/hold.bpf.h"
#include "client/cli/bpf/selection.bpf.h"
#include "client/cli/bpf/totals.h"
#include "proto/bounds.h"

DEFINE_MAP(totals_0, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, MAX_TOTALS, struct total_key,
	   struct total);
DEFINE_MAP(totals_1, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, MAX_TOTALS, struct total_key,
	   struct total);
ARRAY_MAP(totals_state, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, struct totals_state);

const volatile __u64 stack_flags;

/* As for a kernel thread, where only user frames are wanted. Such a sample is left out. */
#define NO_STACK (-EFAULT)

#define BRAKE_STEP_NS 100
#define BRAKE_KEY_LIMIT (MAX_TOTALS / 2)
#define BRAKE_MAX_TURNS (1 << 17)

static __always_inline struct totals_state *get_totals_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&totals_state, &zero);
}

LOOP_CALLBACK(time_is_up, const __u64 *end_ns)
{
	return bpf_ktime_get_ns() >= *end_ns;
}

static __always_inline void brake(const struct totals_state *state, __s64 excess, __u64 step_ns)
{
	__u64 delay = excess * step_ns, end;

	if (excess <= 0 || !state->brake.max_delay_ns)
		return;
	end = bpf_ktime_get_ns() +
	      (delay < state->brake.max_delay_ns ? delay : state->brake.max_delay_ns);
	if (end < state->brake.until_ns)
		bpf_loop(BRAKE_MAX_TURNS, time_is_up, &end, 0);
}

/* `id` is what one of stackd's calls returned. */
static __always_inline __u64 take_serial(long id)
{
	struct totals_state *state = get_totals_state();
	__u64 newest, serial;

	if (!state || id <= 0)
		return 0;
	newest = state->newest_serial;
	serial = serial_of_id(id, newest);
	if (serial > newest) {
		state->newest_serial = serial; /* a race leaves it a little behind */
		brake(state, serial - state->brake.serial_limit, state->brake.serial_step_ns);
	}
	return serial;
}

static __always_inline void count_event(long id)
{
	struct totals_state *state = get_totals_state();

	take_serial(id);
	if (!state)
		return;
	__sync_fetch_and_add(&state->events, 1);
	brake(state, state->events - state->brake.event_limit, BRAKE_STEP_NS);
}

static __always_inline void total_key_of(struct total_key *key, struct task_struct *task, long id)
{
	const struct selection_state *selection = selection_state();
	const struct totals_state *state = get_totals_state();
	int pid, tid = 0;

	*key = (struct total_key){.serial = take_serial(id)};
	if (!selection || !state)
		return;
	pid = visible_number(selection, BPF_CORE_READ(task, group_leader, thread_pid));
	if (state->key_parts & KEY_THREAD)
		tid = visible_number(selection, BPF_CORE_READ(task, thread_pid));
	if (state->key_parts & KEY_TIME)
		key->time_ns = bpf_ktime_get_ns();
	key->pid = pid > 0 ? pid : 0;
	key->tid = tid > 0 ? tid : 0;
	BPF_CORE_READ_STR_INTO(&key->comm, task, comm);
}

static __always_inline void total_key_of_current(struct total_key *key, long id)
{
	total_key_of(key, current_task(), id);
}

static __always_inline struct total *find_or_add_total(struct totals_state *state, void *map,
						       __u64 *keys, const struct total_key *key)
{
	static const struct total zeroes;
	struct total *total = bpf_map_lookup_elem(map, key);

	if (total)
		return total;
	if (!bpf_map_update_elem(map, key, &zeroes, BPF_NOEXIST))
		__sync_fetch_and_add(keys, 1);
	brake(state, *keys - BRAKE_KEY_LIMIT, BRAKE_STEP_NS);
	return bpf_map_lookup_elem(map, key);
}

/* NULL if there is no room. The total may be used until this run of the program ends. */
static __always_inline struct total *total_for(const struct total_key *key)
{
	struct totals_state *state = get_totals_state();

	if (!state)
		return NULL;
	if (state->side)
		return find_or_add_total(state, &totals_1, &state->keys[1], key);
	return find_or_add_total(state, &totals_0, &state->keys[0], key);
}

/* Counts a sample, and returns the total to add its values to. */
static __always_inline struct total *total_for_sample(const struct total_key *key)
{
	struct total *total = total_for(key);
	struct totals_state *state = get_totals_state();

	if (!state)
		return NULL;
	total = total ?: &state->without_room;
	__sync_fetch_and_add(&state->samples, 1);
	__sync_fetch_and_add(&total->samples, 1);
	return total;
}

static __always_inline void total_add(struct total *total, int column, __s64 amount)
{
	__sync_fetch_and_add(&total->values[column], amount);
}
