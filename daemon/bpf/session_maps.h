/* A session's BPF maps: its ring, its table of ids and its counters. */
#pragma once

#include "daemon/bpf/kernel.h"
#include "daemon/bpf/map_access.h"

struct session_maps_settings {
	uint32_t max_depth;
	uint32_t max_stacks;
	uint32_t ring_size;
	uint64_t first_id;
	struct pid_space pids; /* the client's */
};

struct session_maps {
	struct kernel *kernel;
	uint32_t index;
	struct session_entry entry; /* the daemon's copy */
	int ring_fd;
	struct mapped_array ids;

	void *ring_positions;	/* the ring's first two pages */
	uint64_t delivered_end; /* the producer's position after the last delivery */
	uint64_t unread;	/* an upper bound on delivered bytes not yet read */
};

/* The kernel's memory for a session with these settings. */
uint64_t session_maps_size(const struct session_maps_settings *settings);

/* Prepares maps that session_maps_close() can take, even if they are never opened. */
void session_maps_init(struct session_maps *maps, struct kernel *kernel, uint32_t index);

/*
 * Opening and closing wait for RCU grace periods, so they are for job threads. After
 * session_maps_close() no entry uses the index any more. It also undoes a failed
 * session_maps_open().
 */
int session_maps_open(struct session_maps *maps, const struct session_maps_settings *settings);
void session_maps_close(struct session_maps *maps);

/* Where in `ids` the struct record_shared is, and how many spare ids it has. */
size_t session_maps_shared_offset(const struct session_maps *maps);
uint32_t session_maps_spare_count(const struct session_maps *maps);

/* Makes further calls fail with -ENOTCONN. */
void session_maps_shut(struct session_maps *maps);

/*
 * Copies whole records, RECORD_MAX_SIZE at most, into the ring. Returns how many bytes fitted.
 * These records can wait and events can't, so they get only half of the room that events may fill.
 */
size_t session_maps_deliver(struct session_maps *maps, struct bytes records);

struct call_counters session_maps_counters(const struct session_maps *maps);

/* The id that the entries give to the stack with this hash, or 0. */
uint32_t session_maps_find_id(const struct session_maps *maps, const __u64 hash[2]);
void session_maps_remember_id(struct session_maps *maps, const __u64 hash[2], uint32_t id);
void session_maps_forget_id(struct session_maps *maps, const __u64 hash[2], uint32_t id);

/* The number of ids that count against max_stacks. Releasing one lowers it. */
uint64_t session_maps_held(const struct session_maps *maps);
void session_maps_release_id(struct session_maps *maps);

/* As take_id() in bpf/tracer/report.h, for a stack that no BPF program has seen. */
int session_maps_take_id(struct session_maps *maps);
