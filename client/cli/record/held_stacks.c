#include "client/cli/record/held_stacks.h"

#include <uthash.h>

#include "client/cli/base/util.h"

/* For the daemon to act on a returned id, and for a preempted call to queue its event. */
#define GRACE_NS (2 * NS_PER_SEC)

struct held_stack {
	int id;
	const struct stackd_stack *stack;
	uint64_t given_back_ns; /* 0 while live */
	UT_hash_handle hh;
};

static void give_back_oldest(struct held_stacks *held)
{
	struct held_stack *oldest = held->oldest_live;

	/* It fails only for an id that the session no longer holds anyway. */
	stackd_forget(held->session, oldest->id);
	oldest->given_back_ns = now_ns();
	held->oldest_live = oldest->hh.next;
	held->live_count--;
}

int held_stacks_add(struct held_stacks *held, const struct stackd_stack *stack)
{
	struct held_stack *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	entry->id = stack->id;
	entry->stack = stackd_stack_get(stack);
	HASH_ADD_INT(held->by_id, id, entry);
	held->oldest_live = held->oldest_live ?: entry;
	if (++held->live_count > held->max_stacks / 2)
		give_back_oldest(held);
	return 0;
}

static void drop_oldest(struct held_stacks *held)
{
	struct held_stack *oldest = held->by_id;

	HASH_DEL(held->by_id, oldest);
	stackd_stack_put(oldest->stack);
	free(oldest);
}

const struct stackd_stack *held_stacks_find(struct held_stacks *held,
					    const struct stackd_event *event)
{
	struct held_stack *entry;

	while (HASH_COUNT(held->by_id) > held->max_stacks && held->by_id->given_back_ns &&
	       held->by_id->given_back_ns + GRACE_NS < event->time_ns)
		drop_oldest(held);
	HASH_FIND_INT(held->by_id, &event->stack_id, entry);
	return entry ? entry->stack : NULL;
}

void held_stacks_free(struct held_stacks *held)
{
	while (held->by_id)
		drop_oldest(held);
}
