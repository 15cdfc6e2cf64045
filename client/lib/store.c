/* The ids of a session: see store.h. */
#include "client/lib/store.h"

#define HASH_NONFATAL_OOM 1
/* Consecutive ids spread over the buckets by themselves. */
#define HASH_FUNCTION(key, size, hash) ((hash) = *(const uint32_t *)(key))
#include <uthash.h>
#include <utlist.h>

struct id_entry {
	uint32_t id;
	enum id_state state; /* ID_GONE while its loss is unreported */
	enum stackd_loss_cause cause;
	bool forgotten; /* while pending */
	const struct stackd_stack *stack;
	struct id_entry *prev, *next; /* on `unreported` or `returned`; else NULL */
	UT_hash_handle hh;
};

void store_init(struct store *store, bool report_stacks, bool report_losses)
{
	*store = (struct store){
		.report_stacks = report_stacks,
		.report_losses = report_losses,
		.next_id = 1,
		.settled_below = 1,
	};
}

static struct id_entry *find_entry(struct store *store, uint32_t id)
{
	struct id_entry *entry;

	HASH_FIND(hh, store->by_id, &id, sizeof(id), entry);
	return entry;
}

static bool add_entry(struct store *store, uint32_t id)
{
	struct id_entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return false;
	entry->id = id;
	entry->state = ID_PENDING;
	HASH_ADD(hh, store->by_id, id, sizeof(id), entry);
	if (entry->hh.tbl)
		return true;
	free(entry);
	return false;
}

static void add_unreported(struct store *store, struct id_entry *entry)
{
	DL_APPEND(store->unreported, entry);
	store->unreported_count++;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): it can't see that the entry is on the lists */
static void remove_unreported(struct store *store, struct id_entry *entry)
{
	DL_DELETE(store->unreported, entry);
	entry->prev = entry->next = NULL;
	store->unreported_count--;
}

static void give_back(struct store *store, struct id_entry *entry)
{
	if (entry->prev)
		remove_unreported(store, entry);
	if (entry->forgotten)
		store->forgotten_pending--;
	stackd_stack_put(entry->stack);
	HASH_DELETE(hh, store->by_id, entry);
	DL_APPEND(store->returned, entry);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

uint32_t store_take_returned(struct store *store)
{
	CLEANUP(freep) struct id_entry *entry = store->returned;

	if (!entry)
		return 0;
	DL_DELETE(store->returned, entry);
	return entry->id;
}

void store_clear(struct store *store)
{
	struct id_entry *entry = store->by_id, *next;

	HASH_CLEAR(hh, store->by_id);
	for (; entry; entry = next) {
		next = entry->hh.next;
		stackd_stack_put(entry->stack);
		free(entry);
	}
	while (store_take_returned(store))
		;
}

void store_advance(struct store *store, uint64_t next_id)
{
	for (; store->next_id < next_id && store->next_id <= INT32_MAX; store->next_id++)
		if (!add_entry(store, store->next_id))
			store->lost++;
}

void store_resolve(struct store *store, const struct stackd_stack *stack)
{
	struct id_entry *entry = find_entry(store, (uint32_t)stack->id);

	if (!entry || entry->state != ID_PENDING) {
		stackd_stack_put(stack);
		return;
	}
	entry->state = ID_RESOLVED;
	entry->stack = stack;
	store->resolved++;
	store->incomplete += stack->end != STACKD_END_COMPLETE;
	if (entry->forgotten)
		give_back(store, entry);
	else if (store->report_stacks)
		add_unreported(store, entry);
}

void store_lose(struct store *store, uint32_t first_id, uint64_t count,
		enum stackd_loss_cause cause)
{
	for (uint32_t id = MAX(first_id, store->settled_below);
	     id < store->next_id && id - first_id < count; id++) {
		struct id_entry *entry = find_entry(store, id);

		if (!entry || entry->state != ID_PENDING)
			continue;
		entry->state = ID_GONE;
		entry->cause = cause;
		store->lost++;
		if (store->report_losses && !entry->forgotten)
			add_unreported(store, entry);
		else
			give_back(store, entry);
	}
}

enum id_state store_find(struct store *store, long id, const struct stackd_stack **stack)
{
	struct id_entry *entry;

	if (id < 1 || id >= store->next_id)
		return ID_INVALID;
	entry = find_entry(store, (uint32_t)id);
	if (!entry || entry->forgotten)
		return ID_GONE;
	if (stack && entry->stack)
		*stack = stackd_stack_get(entry->stack);
	return entry->state;
}

bool store_is_settled(struct store *store, uint32_t limit)
{
	for (; store->settled_below < limit; store->settled_below++) {
		const struct id_entry *entry = find_entry(store, store->settled_below);

		if (entry && entry->state == ID_PENDING)
			return false;
	}
	return true;
}

void store_forget(struct store *store, uint32_t id)
{
	struct id_entry *entry = find_entry(store, id);

	if (!entry || entry->forgotten)
		return;
	if (entry->state == ID_RESOLVED) {
		give_back(store, entry);
	} else if (entry->state == ID_PENDING) {
		/* The daemon takes back only what it has delivered. */
		entry->forgotten = true;
		store->forgotten_pending++;
	}
}

const struct stackd_stack *store_take_unreported(struct store *store, struct stackd_loss *loss)
{
	struct id_entry *entry = store->unreported;

	if (entry->stack) {
		remove_unreported(store, entry);
		return stackd_stack_get(entry->stack);
	}
	*loss = (struct stackd_loss){
		.kind = STACKD_LOST_STACKS,
		.cause = entry->cause,
		.first_id = (int)entry->id,
	};
	do {
		give_back(store, entry);
		loss->count++;
		entry = store->unreported;
	} while (entry && !entry->stack && entry->cause == loss->cause &&
		 entry->id == loss->first_id + loss->count);
	return NULL;
}
