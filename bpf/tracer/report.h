/* Gives out ids, and tells the daemon and the client what they stand for. */
#pragma once

#include "bpf/tracer/kernel/pids.h"
#include "bpf/tracer/raw_ring.h"

static __always_inline struct call_counters *counters_of(const struct scratch *work)
{
	return array_at(
		&call_counters,
		call_counters_index(work->header.lane / STACKD_SLOTS_PER_CPU, work->session));
}

#define count(work, counter)                                    \
	do {                                                    \
		struct call_counters *all = counters_of(work);  \
		if (all)                                        \
			__sync_fetch_and_add(&all->counter, 1); \
	} while (0)

GLOBAL_SUBPROG int find_id(const struct scratch *work, __u32 mask)
{
	void *table = work ? array_at(&session_ids, work->session) : NULL;

	return table ? (int)ids_find(table, mask, work->walk.hash) : 0;
}

static __always_inline void remember_id(const struct scratch *work, __u32 mask)
{
	void *table = array_at(&session_ids, work->session);

	if (table)
		ids_insert(table, mask, work->walk.hash, work->header.id);
}

static __always_inline void *session_ids_at(const struct scratch *work, __u32 key)
{
	void *table = array_at(&session_ids, work->session);

	return table ? array_at(table, key) : NULL;
}

static __always_inline struct record_ids *session_id_counter(const struct scratch *work)
{
	return session_ids_at(work, 0);
}

#define SPARES_PER_CELL (sizeof(struct id_cell) / sizeof(__u32))

/* Returns 0 if the client has provided no id for the turn. */
static __always_inline int id_of_turn(const struct scratch *work,
				      const struct session_entry *session, __u64 turn)
{
	const __u32 *spares;
	__u32 index;

	if (turn <= RECORD_MAX_ID)
		return (int)turn;
	index = turn % ids_spare_count(session->max_stacks);
	spares = session_ids_at(work,
				ids_shared_key(session->cell_mask) + 1 + index / SPARES_PER_CELL);
	return spares ? (int)(spares[wrap(index, SPARES_PER_CELL)] & RECORD_MAX_ID) : 0;
}

/* Checked before a record is reserved, so that a full session takes no room in the ring. */
static __always_inline bool session_is_full(const struct scratch *work,
					    const struct session_entry *session)
{
	const struct record_ids *ids = session_id_counter(work);

	return ids &&
	       (ids->held >= session->max_stacks || !id_of_turn(work, session, ids->next_id));
}

/* Call this only once the record has room in the ring, so that no turn is ever skipped. */
static __always_inline int take_id(struct scratch *work, const struct session_entry *session)
{
	struct record_ids *ids = session_id_counter(work);
	int id;

	if (!ids)
		return -ENOTCONN;
	if (pass_is_void())
		return -EINPROGRESS;
	if (__sync_fetch_and_add(&ids->held, 1) < session->max_stacks) {
		id = id_of_turn(work, session, __sync_fetch_and_add(&ids->next_id, 1));
		if (id) {
			work->header.id = id;
			count(work, new_stacks);
			return id;
		}
	}
	__sync_fetch_and_add(&ids->held, -1);
	return -ENOSPC;
}

/* Sends the finished walk under a new id, and returns that. */
GLOBAL_SUBPROG int report_stack(struct scratch *work, const struct session_entry *session)
{
	const struct capture *capture = work ? call_capture(work) : NULL;
	struct bpf_dynptr record;
	__u64 size, labels_size;
	int id;

	if (!work || !session)
		return -ENOTCONN;
	if (session_is_full(work, session))
		return -ENOSPC;
	size = work->walk.frame_count * sizeof(struct walk_frame);
	labels_size = capture ? capture->labels_size : 0;
	if (size > sizeof(work->walk.frames) || labels_size > CAPTURE_LABELS_SIZE)
		return -EFAULT;
	work->stack.labels_size = labels_size;
	work->stack.labels_cut = capture && capture->labels_cut;
	work->header.type = RAW_STACK;
	work->header.time_ns = bpf_ktime_get_ns();
	work->stack.hash[0] = work->walk.hash[0];
	work->stack.hash[1] = work->walk.hash[1];
	work->stack.mode = work->walk.limits.mode;
	work->stack.end = work->walk.end;
	work->stack.frame_count = work->walk.frame_count;

	id = raw_reserve(sizeof(work->stack) + size + labels_size, &record) ? take_id(work, session)
									    : -ENOMEM;
	if (id < 0) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return id;
	}
	bpf_dynptr_write(&record, 0, &work->stack, sizeof(work->stack), 0);
	bpf_dynptr_write(&record, sizeof(work->stack), work->walk.frames,
			 at_most(size, sizeof(work->walk.frames)), 0);
	if (capture)
		bpf_dynptr_write(&record, sizeof(work->stack) + size, (void *)capture->labels,
				 at_most(labels_size, CAPTURE_LABELS_SIZE), 0);
	remember_id(work, session->cell_mask);
	bpf_ringbuf_submit_dynptr(&record, raw_wakeup(true));
	return id;
}

static __always_inline struct record_event *reserve_event(void *ring,
							  const struct session_entry *session)
{
	if (!ring || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > session->event_room)
		return NULL;
#pragma clang loop unroll(disable)
	for (int i = 0; i < RAW_TRIES; i++) {
		struct record_event *event = bpf_ringbuf_reserve(ring, sizeof(*event), 0);

		if (event)
			return event;
	}
	return NULL;
}

/* Writes an event to the session's own ring, so that a flood of them harms no other session. */
GLOBAL_SUBPROG int report_event(const struct scratch *work, const struct session_entry *session,
				__u32 id, __u64 value)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct record_event *event;

	if (!work || !session)
		return 0;
	event = reserve_event(array_at(&session_rings, work->session), session);
	if (!event) {
		struct record_shared *shared =
			session_ids_at(work, ids_shared_key(session->cell_mask));

		/* The client can read this one even if the daemon is stopped or gone. */
		if (shared)
			__sync_fetch_and_add(&shared->lost_events, 1);
		count(work, lost_events);
		return 0;
	}
	event->header.size = sizeof(*event);
	event->header.type = RECORD_EVENT;
	event->header.version = RECORD_VERSION;
	event->stack_id = id;
	event->pid = pid_in_namespace(task, &session->pids);
	event->tid = tid_in_namespace(task, &session->pids);
	event->cpu = bpf_get_smp_processor_id();
	event->time_ns = bpf_ktime_get_ns();
	event->cgroup_id = bpf_get_current_cgroup_id();
	event->value = value;
	bpf_get_current_comm(event->comm, sizeof(event->comm));
	bpf_ringbuf_submit(event, 0);
	count(work, events);
	return 0;
}
