/* The inside of daemon/stacks: the resolver, and the two stages at which a stack can wait. */
#pragma once

#include "daemon/base/memory_cap.h"
#include "daemon/stacks/resolver.h"
#include "daemon/stacks/snapshot.h"
#include "daemon/stacks/waiting.h"
#include "proto/pace.h"
#include "proto/record_codec.h"

/* For the stacks that wait at either stage. Past it they are reported as lost. */
#define RESOLVER_MAX_WAITING (512 * MIB)

/* Room for every enum stackd_end, of later releases too. */
#define RESOLVER_ENDS 64

struct resolver {
	struct kernel *kernel;
	struct processes *processes;
	struct kernel_symbols *kernel_symbols;
	struct ring_buffer *ring;
	sd_event_source *source;
	struct id_tracker *sessions[MAX_SESSIONS];
	struct snapshot *lanes; /* the unfinished snapshot of each call slot of each CPU */
	size_t lane_count;
	int pages_left;	      /* in this turn; any other record counts as several */
	uint32_t stacks_read; /* finished ones, in this turn */
	bool is_behind;	      /* a walk was put off in this turn: see deferred_add() */
	bool is_stopping;
	uint64_t read_until_ns;

	struct timer batch_timer;
	struct pace pace;
	size_t unbatched_sessions, batched_sessions;
	uint64_t suspended_ns;

	struct waiting waiting;
	size_t waiting_bytes; /* apart from the pages */
	struct page_store *pages;

	struct walk walk;
	struct capture capture;
	struct record_builder *builder;
	uint64_t ends[RESOLVER_ENDS];
	uint64_t causes[UNREADABLE_LIMIT];
};

static inline size_t resolver_waiting_bytes(const struct resolver *resolver)
{
	return resolver->waiting_bytes + resolver->pages->bytes;
}

/* Whether a stack of `size` bytes, which is counted already, may go on waiting. */
static inline bool resolver_can_keep(const struct resolver *resolver, size_t size)
{
	size_t bytes = resolver_waiting_bytes(resolver);

	return bytes <= RESOLVER_MAX_WAITING && memory_cap_allows(MEMORY_FOR_WAITING, bytes, size);
}

/* A finished walk. */
struct walked_stack {
	struct id_tracker *tracker;
	uint32_t id;
	uint32_t canonical_id;
	uint32_t end;  /* an enum stackd_end or an enum unreadable_cause */
	uint32_t mode; /* of struct walk_limits */
	uint32_t frame_count;
	uint32_t pid;
	uint64_t time_ns;
	struct bytes labels; /* as in struct capture */
	bool labels_cut;
	const struct object_names *const *names; /* NULL, or those that each frame has already */
};

/* In batching.c. Schedules a read of the ring, and chooses how long stacks wait from now on. */
void batching_plan(struct resolver *resolver);
/* Ends the batching if it is no longer allowed. */
void batching_check(struct resolver *resolver);
/* Ends the batching for a while, for names that are right only if looked up at once. */
void batching_suspend(struct resolver *resolver);
void batching_after_reading(struct resolver *resolver, size_t stacks, bool emptied);

/* In deferred.c. Takes ownership of the snapshot. */
void deferred_add(struct resolver *resolver, struct id_tracker *tracker,
		  const struct raw_snapshot *record, size_t size, struct snapshot *snapshot);

/* In naming.c. */
void naming_add(struct resolver *resolver, const struct walked_stack *walked,
		const struct walk_frame *frames);
