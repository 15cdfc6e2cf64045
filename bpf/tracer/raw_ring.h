/* How full the raw ring may get, and which records wake the daemon (daemon/stacks/batching.c). */
#pragma once

#include "bpf/tracer/maps.h"

/* Records that need not wake the daemon do so once the ring holds this much. */
#define RAW_GATHER_SIZE (RAW_RING_SIZE / 16)

/*
 * A process with more than SNAPSHOT_MODEST_BYTES waiting may fill only half the ring, and any other
 * must leave an eighth. That keeps room for other processes and for finished walks.
 */
#define SNAPSHOT_MODEST_BYTES (256 << 10)
#define SNAPSHOT_GREEDY_FILL (RAW_RING_SIZE / 2)
#define SNAPSHOT_MODEST_FILL (RAW_RING_SIZE - RAW_RING_SIZE / 8)

static __always_inline bool ring_has_room(__u32 waiting_bytes)
{
	return bpf_ringbuf_query(&raw_ring, BPF_RB_AVAIL_DATA) <
	       (waiting_bytes < SNAPSHOT_MODEST_BYTES ? SNAPSHOT_MODEST_FILL
						      : SNAPSHOT_GREEDY_FILL);
}

/* The flags for submitting a record. A wakeup also delivers all the records that have waited. */
static __always_inline __u64 raw_wakeup(bool can_wait)
{
	const struct control *daemon = array_at(&control, 0);

	if (!daemon || !daemon->gathers)
		return 0;
	/* By default kernel/bpf/ringbuf.c wakes only a reader that has caught up. */
	if (can_wait && bpf_ringbuf_query(&raw_ring, BPF_RB_AVAIL_DATA) < RAW_GATHER_SIZE)
		return BPF_RB_NO_WAKEUP;
	return BPF_RB_FORCE_WAKEUP;
}

/*
 * Up to Linux 6.14, an NMI gets no room in a ring while another CPU is taking some: see
 * __bpf_ringbuf_reserve() in kernel/bpf/ringbuf.c. That is soon over, so a sample tries again.
 */
#define RAW_TRIES (takes_samples ? 8 : 1)

/* Both return whether there was room. */
static __always_inline bool raw_output(void *record, __u64 size, __u64 flags)
{
	if (pass_is_void())
		return false;
#pragma clang loop unroll(disable)
	for (int i = 0; i < RAW_TRIES; i++) {
		if (!bpf_ringbuf_output(&raw_ring, record, size, flags))
			return true;
	}
	return false;
}

/* The record must be submitted or discarded either way. */
static __always_inline bool raw_reserve(__u32 size, struct bpf_dynptr *record)
{
#pragma clang loop unroll(disable)
	for (int i = 1; bpf_ringbuf_reserve_dynptr(&raw_ring, size, 0, record); i++) {
		if (i >= RAW_TRIES)
			return false;
		bpf_ringbuf_discard_dynptr(record, 0);
	}
	return true;
}
