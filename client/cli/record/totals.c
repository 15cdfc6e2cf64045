#include "client/cli/record/totals.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/cli/base/array.h"
#include "client/cli/base/message.h"
#include "client/cli/record/map_reader.h"

#define KEYS_TO_DRAIN (MAX_TOTALS / 4)
#define WAITING_TOTALS 32768 /* beyond those whose stacks are pending */
#define PROMPT_DRAIN_NS NS_PER_SEC

/* A search waits for this many ids, and for enough to pay for what it has to read. */
#define IDS_TO_SEARCH 32768
#define UNFINISHED_PER_ID 8

struct waiting_total {
	struct total_key key;
	struct total total;
};

int totals_open(struct totals *totals, const struct bpf_object *object)
{
	LIBBPF_OPTS(bpf_map_create_opts, holds_state);
	void *state;

	totals->sides[0] = bpf_object__find_map_fd_by_name(object, "totals_0");
	totals->sides[1] = bpf_object__find_map_fd_by_name(object, "totals_1");
	totals->state_map = bpf_object__find_map_fd_by_name(object, "totals_state");
	holds_state.inner_map_fd = totals->state_map;
	totals->barrier = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "barrier", sizeof(int),
					 sizeof(int), 1, &holds_state);
	if (totals->barrier < 0)
		return totals->barrier;
	state = mmap(NULL, sizeof(*totals->state), PROT_READ | PROT_WRITE, MAP_SHARED,
		     totals->state_map, 0);
	if (state == MAP_FAILED)
		return -errno;
	totals->state = state;
	totals->waiting_limit = WAITING_TOTALS;
	return 0;
}

/* Updating a map of maps does that: see maybe_wait_bpf_programs() in kernel/bpf/syscall.c. */
static int wait_for_running_programs(const struct totals *totals)
{
	if (bpf_map_update_elem(totals->barrier, &(int){0}, &totals->state_map, BPF_ANY) < 0)
		return fail_errno("can't wait for the BPF programs: %m");
	return 0;
}

static uint64_t hash_key(const struct total_key *key)
{
	return XXH3_64bits(key, sizeof(*key));
}

static uint64_t hash_waiting(const void *owner, int number)
{
	const struct totals *totals = owner;

	return hash_key(&totals->waiting[number].key);
}

static void index_waiting(struct totals *totals)
{
	sink_keep_error(totals->sink,
			index_extend(&totals->index, totals->waiting_count, hash_waiting, totals));
}

static void pass_waiting(struct totals *totals)
{
	size_t kept = 0;

	for (size_t i = 0; i < totals->waiting_count; i++) {
		const struct waiting_total *next = &totals->waiting[i];

		if (totals->has_ended || !next->key.serial ||
		    next->key.serial == SERIAL_NO_FRAMES ||
		    held_stacks_find(&totals->sink->held, next->key.serial))
			sink_add_total(totals->sink, &next->key, &next->total);
		else
			totals->waiting[kept++] = *next;
	}
	totals->waiting_count = kept;
	totals->waiting_limit = 2 * kept + WAITING_TOTALS;
	index_free(&totals->index);
	index_waiting(totals);
}

static void mark_in_use(const struct totals *totals, const struct total_key *key)
{
	struct held_id *id = held_stacks_find(&totals->sink->held, key->serial);

	if (id)
		id->in_use = true;
}

void totals_add(struct totals *totals, const struct total_key *key, const struct total *total)
{
	uint64_t probe = hash_key(key);
	int number;

	mark_in_use(totals, key);
	while ((number = index_next(&totals->index, &probe)) >= 0) {
		struct waiting_total *same = &totals->waiting[number];

		if (memcmp(&same->key, key, sizeof(*key)) != 0)
			continue;
		same->total.samples += total->samples;
		for (size_t i = 0; i < TOTAL_VALUES; i++)
			add_value((int64_t *)&same->total.values[i], total->values[i]);
		return;
	}
	if (totals->waiting_count >= totals->waiting_limit)
		pass_waiting(totals);
	if (array_reserve(totals->waiting, totals->waiting_capacity, totals->waiting_count + 1) <
	    0) {
		sink_keep_error(totals->sink, -ENOMEM);
		return;
	}
	totals->waiting[totals->waiting_count++] = (struct waiting_total){*key, *total};
	index_waiting(totals);
}

void totals_add_unfinished(struct totals *totals, const struct total_key *key,
			   const struct total *total)
{
	totals->unfinished++;
	if (totals->has_ended)
		totals_add(totals, key, total);
	else
		mark_in_use(totals, key);
}

static int list_unfinished(struct totals *totals)
{
	totals->unfinished = 0;
	return totals->hooks->list_unfinished
		       ? totals->hooks->list_unfinished(totals->sink->context, totals)
		       : 0;
}

static void visit_total(void *totals, const void *total, const void *key)
{
	totals_add(totals, key, total);
}

/* No program may be using that side. */
static int read_side(struct totals *totals, size_t side)
{
	const struct map_reader reader = {sizeof(struct total_key), sizeof(struct total),
					  .deletes = true, visit_total, totals};

	if (totals->hooks->drain)
		totals->hooks->drain(totals->sink->context, totals);
	if (!totals->state->keys[side])
		return 0;
	totals->state->keys[side] = 0;
	return map_read(totals->sides[side], &reader);
}

static int drain(struct totals *totals)
{
	size_t side = totals->state->side;
	int r;

	totals->state->side = !side;
	r = wait_for_running_programs(totals) ?: read_side(totals, side);
	pass_waiting(totals);
	totals->drained_ns = now_ns();
	return r;
}

/*
 * Marks the ids that were given back and are still in use. Once the daemon has taken them back and
 * the running programs have ended, no call returns them. They can then only move: from something
 * unfinished into a total, which the second drain finds if the list has missed it.
 */
static int search(struct totals *totals)
{
	struct held_stacks *held = &totals->sink->held;
	struct stackd_counters counters = {.sz = sizeof(counters)};
	int r;

	/* Its answer comes after the daemon has taken the ids back. Without one, try again later.
	 */
	if (stackd_counters(held->session, &counters) < 0)
		return 0;
	r = drain(totals);
	for (size_t i = 0; i < held->given_back; i++)
		held->ids[i].in_use = false;
	/* In a stream, a call that began before the first drain's end may still be ahead of them.
	 */
	if (r == 0 && (totals->hooks->list_unfinished || totals->sink->streams))
		r = list_unfinished(totals) ?: drain(totals);
	totals->searched = r == 0 ? held->given_back : 0;
	totals->searched_ns = now_ns();
	return r;
}

static bool search_is_due(const struct totals *totals)
{
	size_t enough =
		MAX(IDS_TO_SEARCH, MAX(totals->kept, totals->unfinished / UNFINISHED_PER_ID));

	return !totals->searched && totals->sink->held.given_back - totals->kept >= enough;
}

static bool drain_is_due(const struct totals *totals)
{
	uint64_t keys = totals->state->keys[totals->state->side];
	bool may_have_any = keys || totals->hooks->drain || totals->waiting_count;

	return keys >= KEYS_TO_DRAIN || (may_have_any && totals->is_prompt &&
					 now_ns() >= totals->drained_ns + PROMPT_DRAIN_NS);
}

bool totals_are_filling(const struct totals *totals)
{
	return totals->state->keys[totals->state->side] >= KEYS_TO_DRAIN / 8;
}

int totals_tend(struct totals *totals)
{
	struct sink *sink = totals->sink;
	int r = search_is_due(totals) ? search(totals) : drain_is_due(totals) ? drain(totals) : 0;

	if (totals->searched && (!sink->streams || sink->last_event_ns > totals->searched_ns)) {
		int kept = held_stacks_drop(&sink->held, TAKE(totals->searched, 0));

		sink_keep_error(sink, MIN(kept, 0));
		totals->kept = MAX(kept, 0);
	}
	return r;
}

int totals_stop(struct totals *totals)
{
	return wait_for_running_programs(totals);
}

int totals_finish(struct totals *totals)
{
	const struct totals_state *state = (const struct totals_state *)totals->state;
	int r;

	totals->has_ended = true;
	r = read_side(totals, state->side) ?: list_unfinished(totals);
	pass_waiting(totals);
	sink_add_rest(totals->sink, state);
	free(TAKE_PTR(totals->waiting));
	return r;
}

void totals_close(struct totals *totals)
{
	if (totals->state)
		munmap((void *)totals->state, sizeof(*totals->state));
	closep(&totals->barrier);
	free(totals->waiting);
	index_free(&totals->index);
}
