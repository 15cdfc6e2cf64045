/* The entry programs: what a client's call runs. */
#pragma once

#include "bpf/runtimes/core/ahead.h"
#include "bpf/runtimes/core/collapse.h"
#include "bpf/runtimes/core/known.h"
#include "bpf/runtimes/core/leftovers.h"
#include "bpf/runtimes/core/live_steps.h"
#include "bpf/runtimes/core/native.h"
#include "bpf/tracer/caller.h"
#include "bpf/tracer/fast_path.h"
#include "bpf/tracer/other_task.h"
#include "bpf/tracer/snapshot.h"
#include "bpf/tracer/thread_stacks.h"
#include "bpf/tracer/thread_state.h"
#include "bpf/tracer/words.h"
#include "bpf/unwind/roots.h"

GLOBAL_SUBPROG int step_by_runtime(struct scratch *work)
{
	struct collection *collection = work ? call_collection(work) : NULL;
	int result;

	if (!collection || !native_step_begin(&work->walk))
		return false;
	result = runtimes_step(&work->walk, &collection->capture);
	if (result == STEP_IS_LIVE)
		result = runtimes_live_step(work, collection);
	native_step_end(&work->walk, result);
	return result;
}

static __always_inline bool walk_runtime(struct walk *walk)
{
	return step_by_runtime(holder_of(walk));
}

#define KNOWN_FLAGS                                                                              \
	(BPF_F_SKIP_FIELD_MASK | BPF_F_USER_STACK | BPF_F_FAST_STACK_CMP | BPF_F_REUSE_STACKID | \
	 STACKD_F_MIXED | STACKD_F_LABELS | STACKD_F_NATIVE | STACKD_F_DEPTH(STACKD_DEPTH_MAX))

LOOP_CALLBACK_ON(kernel_frame_step, struct walk *walk)
{
	walk_kernel_frame(walk, index);
	return false;
}

static __always_inline void walk_kernel_frames(struct walk *walk)
{
	bpf_loop(walk->start.kernel_count, kernel_frame_step, &walk, 0);
}

/*
 * With return thunks, a call of the loop's callback costs about as much as a step, so it makes
 * several. Sixteen are more than the verifiers of Linux 6.1 and 6.12 can follow.
 */
#define STEPS_PER_ROUND 4

LOOP_CALLBACK_ON(user_frames_round, struct walk *walk)
{
#pragma clang loop unroll(disable)
	for (int i = 0; i < STEPS_PER_ROUND; i++) {
		if (fast_path_may_apply(walk))
			walk_fast_frames(holder_of(walk));
		trace_walk("pc %llx sp %llx fp %llx", walk->pc, walk->sp, walk->fp);
		walk_step(walk);
		trace_walk("  module %u rule %llx", walk->module, walk->rule_bits);
		if (needs_mended_context(walk))
			walk->end = WALK_NEEDS_FULL;
		if (walk->end != WALK_RUNNING)
			return true;
	}
	return false;
}

GLOBAL_SUBPROG int walk_user_frames(struct scratch *work)
{
	if (!work)
		return 0;
	work->window_limit = 0;
	bpf_loop(WALK_MAX_STEPS / STEPS_PER_ROUND + 1, user_frames_round, &work, 0);
	return 0;
}

struct leftovers_loop {
	struct walk *walk;
	const struct capture *capture;
	struct capture_part *part;
};

LOOP_CALLBACK(add_leftover, const struct leftovers_loop *loop)
{
	return !leftovers_step(loop->walk, loop->capture, loop->part);
}

/* For a walk that has stopped, but not at a frame that is marked as the outermost. */
GLOBAL_SUBPROG int end_stopped_walk(struct scratch *work)
{
	struct capture *capture = work ? call_capture(work) : NULL;

	if (!work)
		return 0;
	walk_find_root(&work->walk);
	if (!capture || !leftovers_may_follow(work->walk.end))
		return 0;
	for (__u32 i = 0; i < RUNTIMES_PER_PROCESS && i < capture->part_count; i++) {
		struct leftovers_loop loop = {&work->walk, capture, &ELEMENT(capture->parts, i)};

		if (leftovers_begin(&work->walk, loop.part))
			bpf_loop(LEFTOVERS_MAX_STEPS, add_leftover, &loop, 0);
	}
	return 0;
}

/* Prefetches what every sample reads, whatever its process. */
static __always_inline void prefetch_call(const struct scratch *work, __u32 session)
{
	struct task_struct *task = bpf_get_current_task_btf();

	prefetch(&work->walk);
	prefetch(&work->walk.limits.max_depth);
	prefetch(&work->walk.start.flags);
	prefetch(&work->walk.start.kernel_count);
	prefetch(work->walk.frames);
	prefetch(&work->process);
	prefetch(&work->last_caller);
	prefetch(&work->window.data[WALK_PAGE_SIZE - 1]);
	prefetch(array_at(&control, 0));
	prefetch(array_at(&sessions, session));
	prefetch(
		array_at(&call_counters, call_counters_index(bpf_get_smp_processor_id(), session)));
	prefetch_field(task->mm->start_code);
	prefetch_field(task->group_leader->start_time);
}

/* Prefetches what a sample reads once its process is known. */
static __always_inline void prefetch_walk(const struct scratch *work)
{
	struct rule_cache *cache = array_at(&rule_cache, 0);
	__u64 key = work->process.cache_key;

	if (!cache)
		return;
	prefetch(cache_common_set(cache, key ^ work->walk.start.regs[ARCH_REG_PC]));
	prefetch_mappings(&work->process);
	prefetch(session_id_counter(work));
	bpf_ringbuf_query(&raw_ring, BPF_RB_AVAIL_DATA); /* reads the ring's positions */
	prefetch_range(cache_part(cache, key), sizeof(cache->parts[0]));
	prefetch_range(work->window.data, sizeof(work->window.data));
}

/* Returns how the walk stands before its first user frame: WALK_RUNNING if it can go on here. */
GLOBAL_SUBPROG walk_end prepare_user_walk(struct scratch *work, const struct control *daemon,
					  __u32 wants_labels)
{
	struct task_struct *task = bpf_get_current_task_btf();
	walk_end end;
	bool known, is_current;

	if (!work || !daemon)
		return NO_USER_STACK;
	end = read_user_state(task, &work->walk.start);
	if (end != WALK_RUNNING)
		return end;
	work->header.pid = caller_pid(work, task, &daemon->pids);
	if (!work->header.pid)
		return STACKD_END_PROCESS_UNKNOWN;
	prefetch(array_at(&activity, work->header.pid % ACTIVITY_SLOTS));
	known = find_caller(work, task, daemon);
	is_current = known && is_up_to_date(&work->process, work->header.pid);
	if (!is_current && (known ? is_from_before_exec(&work->process, work->header.pid)
				  : !find_fork_parent(work, daemon))) {
		/* A walk ahead must not go by what the slot has from another program. */
		work->process = (struct process_entry){};
		work->last_caller.publications = 0;
		return WALK_NEEDS_CODE;
	}
	if (takes_samples)
		prefetch_walk(work);
	/* Even with an outdated entry: loading a library does not take the runtimes away. */
	if (work->process.runtimes[0]) {
		await_collapse(work);
		collect_runtimes(work, wants_labels);
		if (await_collapse(work))
			collect_runtimes(work, wants_labels);
	}
	if (!is_current)
		return WALK_NEEDS_CODE;
	return work->process.flags & PROCESS_EXCLUDED ? STACKD_END_EXCLUDED : WALK_RUNNING;
}

/*
 * Walks the stack, and returns its id or a negative errno. `user_end` is from prepare_user_walk().
 * The verifier allows calls eight deep, and inlining this leaves the runtimes one more.
 */
static __always_inline int identify_stack(struct scratch *work, const struct session_entry *session,
					  walk_end user_end, bool wants_labels)
{
	struct walk *walk = &work->walk;
	int id;

	walk_begin(walk);
	if (walk->start.kernel_count)
		walk_kernel_frames(walk);
	if (walk->end == WALK_RUNNING) {
		if (user_end == WALK_RUNNING)
			walk_user_frames(work);
		else
			walk->end = user_end;
	}
	walk_stop_at_depth(walk);
	trace_walk("pid %u: %u frames, end %x", work->header.pid, walk->frame_count, walk->end);
	if (walk->end > WALK_RUNNING) {
		if (walk->switches || (walk->end == WALK_NEEDS_FULL && !walk->role))
			walk->start.flags |= START_MAY_SWITCH;
		if (walk->end == WALK_NEEDS_CODE)
			collect_known_runtimes(work, wants_labels);
		work->snapshot.max_depth = walk->limits.max_depth;
		work->snapshot.skip = walk->limits.skip;
		work->snapshot.mode = walk->limits.mode;
		walk_ahead(work);
		walk_find_stacks(walk);
		id = report_snapshot(work, session);
		walk->end = WALK_NEEDS_CODE; /* the walk ahead has changed it */
		return id;
	}
	if (!walk->frame_count && walk->end == STACKD_END_COMPLETE)
		return -EFAULT;
	if (walk->end != STACKD_END_COMPLETE)
		end_stopped_walk(work);
	walk_finish(walk);
	id = find_id(work, session->cell_mask);
	return id ? id : report_stack(work, session);
}

GLOBAL_SUBPROG int count_failure(const struct scratch *work, int result)
{
	struct call_counters *counters = work ? counters_of(work) : NULL;

	if (!counters)
		return 0;
	/* Atomic, though they are this CPU's own, since calls interrupt each other. */
	if (result == -EFAULT)
		__sync_fetch_and_add(&counters->no_stack, 1);
	else if (result == -EINVAL)
		__sync_fetch_and_add(&counters->bad_flags, 1);
	else if (result == -EAGAIN)
		__sync_fetch_and_add(&counters->snapshot_budget, 1);
	else if (result == -ENOMEM)
		__sync_fetch_and_add(&counters->ring_full, 1);
	else if (result == -ENOSPC)
		__sync_fetch_and_add(&counters->max_stacks, 1);
	return 0;
}

/* 1 for any value but 0. Like the next, it has no branch, which would double the verifier's work.
 */
static __always_inline __u64 is_set(__u32 value)
{
	__u64 negated = -(__u64)value;

	make_opaque(negated);
	return negated >> 63;
}

/* The smaller of two depths, of which 0 is no limit. */
static __always_inline __u32 lesser_depth(__u32 first, __u32 second)
{
	__s64 excess = (__s64)(first - 1) - (second - 1), sign = excess >> 63;

	make_opaque(sign);
	return second + (excess & sign);
}

/* Returns whether the request is valid. */
static __always_inline bool set_limits(struct walk_limits *limits, const struct stackd_slot *slot,
				       const struct session_entry *session)
{
	__u64 flags = slot->flags, skip = flags & BPF_F_SKIP_FIELD_MASK;
	__u64 wants_words = 1 - is_set(slot->op ^ STACKD_OP_GET_STACK);
	__u64 size, is_native = flags / STACKD_F_NATIVE & 1, mode;
	__u32 depth;

	make_opaque(wants_words);
	size = slot->value * wants_words;
	depth = lesser_depth(flags >> STACKD_DEPTH_SHIFT & STACKD_DEPTH_MAX, size / sizeof(__u64));
	/* A filler must not lose the frame that it follows to the skip count. */
	mode = WALK_OWN_DEPTH | (1 - is_set(skip | is_native)) * WALK_FILLED;

	__builtin_memcpy(limits->key, session->key, sizeof(session->key));
	limits->max_depth = lesser_depth(depth, session->max_depth);
	limits->skip = skip;
	limits->mode = is_set(depth) * mode | is_native * WALK_NATIVE;
	return !((flags & ~KNOWN_FLAGS) | size % sizeof(__u64) | (size - wants_words) >> 31);
}

/* `ctx` is NULL where there is no kernel stack to take. Another task has had its own taken. */
static __always_inline long serve_slot(void *ctx, bool is_other_task, struct stackd_slot *slot,
				       __u32 index)
{
	__u32 session_index = slot->token % MAX_SESSIONS;
	const struct session_entry *session = array_at(&sessions, session_index);
	const struct control *daemon = array_at(&control, 0);
	struct scratch *work = array_at(&scratch, index);
	__u64 flags = slot->flags;
	int result = -EINVAL, flaw;

	if (slot->version != STACKD_ABI_VERSION)
		return -EPROTO;
	if (takes_samples && work)
		prefetch_call(work, session_index);
	if (!session || !daemon || !work || !slot->token || session->token != slot->token ||
	    bpf_jiffies64() > daemon->alive_until)
		return -ENOTCONN;
	work->session = session_index;
	work->header.token = slot->token;
	work->header.pid = 0;
	work->header.lane = bpf_get_smp_processor_id() * STACKD_SLOTS_PER_CPU + index;
	if (!is_other_task)
		work->walk.start.kernel_count = 0;
	work->walk.start.labels_hash = 0;
	work->collected = false;

	if (set_limits(&work->walk.limits, slot, session)) {
		bool wants_user = flags & (BPF_F_USER_STACK | STACKD_F_MIXED);
		bool wants_labels = flags & STACKD_F_LABELS;

		if (ctx && (!wants_user || (flags & STACKD_F_MIXED)))
			read_kernel_stack(ctx, &work->walk.start);
		result = identify_stack(work, session,
					wants_user ? prepare_user_walk(work, daemon, wants_labels)
						   : NO_USER_STACK,
					wants_labels);
	}
	flaw = is_other_task ? mirror_judge_pass() : 0;
	if (flaw)
		return flaw;
	if (result > 0)
		count(work, ids);
	else
		count_failure(work, result);
	if (is_other_task)
		return result;
	if (result > 0 && slot->op == STACKD_OP_EMIT)
		report_event(work, session, result, slot->value);
	else if (result > 0 && slot->op == STACKD_OP_GET_STACK)
		give_words(work, slot, result);
	return result;
}

/* Returns the index of the slot that `owner` has claimed, or STACKD_SLOTS_PER_CPU. */
static __always_inline __u64 find_slot(const struct stackd_slots *slots, __u64 owner)
{
	__u64 index = 0;

	while (index < STACKD_SLOTS_PER_CPU && slots->slot[index].owner != owner)
		index++;
	return index;
}

static __always_inline struct stackd_slot *slot_of(__u64 owner, __u64 *index)
{
	struct stackd_slots *slots = array_at(&call_slots, 0);
	struct stackd_slot *slot;

	*index = slots ? find_slot(slots, owner) : STACKD_SLOTS_PER_CPU;
	if (!slots || *index >= STACKD_SLOTS_PER_CPU)
		return NULL;
	slot = &ELEMENT(slots->slot, *index);
	make_opaque(slot); /* or its parts each take BPF stack, which the runtimes need */
	return slot;
}

static __always_inline void serve(void *ctx, __u64 owner)
{
	__u64 index;
	struct stackd_slot *slot = slot_of(owner, &index);

	if (slot)
		slot->result = serve_slot(ctx, false, slot, index);
}

/* The daemon loads this once for each kind of program, changing its type. */
SEC("perf_event")
int native_tracer_entry(void *ctx)
{
	/*
	 * Newer kernels give a program one private stack for each CPU, which two nested calls of
	 * this shared program would both use. They don't if the program has a tail call
	 * (kernel/bpf/verifier.c), so here is one that never runs.
	 */
	if (!bpf_jiffies64())
		bpf_tail_call(ctx, &no_programs, 0);
	serve(ctx, (__u64)ctx);
	return 0;
}

/* Replaces the client's stackd_extension(), in sleepable uprobes. Those have no kernel stack. */
SEC("freplace")
int native_tracer_extension(__u64 owner)
{
	serve(NULL, owner);
	return 0;
}
