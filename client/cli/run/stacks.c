#include "client/cli/run/stacks.h"

#include "client/preload/requests.h"

#define AWAIT_MS 20000

/* A stack that comes back within this time of its deletion keeps its id, as the helper's do. */
#define QUIET_NS (2 * NS_PER_SEC)

/* Of the limit: how many new stacks make a generation, and how many a sweep drops. */
#define SHARE 8

struct kept_stack *stacks_find(const struct stacks *stacks, uint32_t key)
{
	struct kept_stack *stack;

	HASH_FIND(hh, stacks->by_key, &key, sizeof(key), stack);
	return stack;
}

static void free_stack(struct stacks *stacks, struct kept_stack *stack)
{
	HASH_DEL(stacks->by_key, stack);
	while (stack->frame_count)
		frame_put(&stacks->frames, stack->frames[--stack->frame_count].frame);
	free(stack->frames);
	free(stack->maps);
	free(stack);
}

static struct kept_stack *find_or_add(struct stacks *stacks, int id)
{
	struct kept_stack *stack = stacks_find(stacks, STACK_KEY(id));

	/* A key has one bit less than an id. The older stack keeps it, since it is in use. */
	if (stack && stack->id != id)
		stackd_forget(stacks->session, id);
	if (stack)
		return stack->id == id ? stack : NULL;
	stack = malloc(sizeof(*stack));
	if (!stack)
		return NULL;
	*stack = (struct kept_stack){.key = STACK_KEY(id), .id = id, .used_ns = now_ns()};
	HASH_ADD(hh, stacks->by_key, key, sizeof(stack->key), stack);
	if (++stacks->counts.all % (stacks->limit / SHARE + 1) == 0)
		stubs_start_generation(stacks->stubs);
	return stack;
}

static void on_stack(void *context, const struct stackd_stack *from)
{
	struct stacks *stacks = context;
	struct kept_stack *stack = find_or_add(stacks, from->id);

	if (!stack || stack->has_come)
		return;
	stack->has_come = true;
	refusals_add(&stacks->refusals, from);
	stack->frames = calloc(from->frame_count + 1, sizeof(*stack->frames));
	while (stack->frames && stack->frame_count < from->frame_count) {
		const struct stackd_frame *frame = stackd_stack_frame(from, stack->frame_count);
		struct kept_frame kept = {frame_get(&stacks->frames, frame), frame->word};

		if (!kept.frame)
			break;
		stack->frames[stack->frame_count++] = kept;
	}
	if (stack->frame_count < from->frame_count)
		stacks->counts.lost++;
	else if (from->canonical_id != from->id)
		stacks->counts.repeated++;
	else if (from->end == STACKD_END_MAX_DEPTH)
		stacks->counts.cut_short++;
	else if (from->end != STACKD_END_COMPLETE)
		stacks->counts.incomplete++;
}

static void on_loss(void *context, const struct stackd_loss *loss)
{
	struct stacks *stacks = context;

	for (int i = 0; loss->kind == STACKD_LOST_STACKS && (uint64_t)i < loss->count; i++) {
		struct kept_stack *stack = find_or_add(stacks, loss->first_id + i);

		if (stack)
			stack->has_come = true;
		stacks->counts.lost++;
	}
}

void stacks_subscribe(struct stacks *stacks, struct stackd_opts *opts)
{
	opts->ctx = stacks;
	opts->on_stack = on_stack;
	opts->on_loss = on_loss;
	opts->no_lookup = true;
	opts->batched = true;
	/* The rest is for the stacks that come before the next sweep. */
	opts->max_stacks = 2 * stacks->limit;
}

static struct membership *find_membership(const struct kept_stack *stack, uint32_t map_id)
{
	for (uint32_t i = 0; i < stack->map_count; i++)
		if (stack->maps[i].map_id == map_id)
			return &stack->maps[i];
	return NULL;
}

static struct membership *add_membership(struct kept_stack *stack, uint32_t map_id)
{
	struct membership *maps, *known = find_membership(stack, map_id);

	if (known)
		return known;
	maps = reallocarray(stack->maps, stack->map_count + 1, sizeof(*maps));
	if (!maps)
		return NULL;
	stack->maps = maps;
	maps[stack->map_count].map_id = map_id;
	return &maps[stack->map_count++];
}

void stacks_add_use(struct stacks *stacks, const struct stack_use *use)
{
	struct kept_stack *stack = find_or_add(stacks, (int)use->id);
	struct membership *membership = stack ? add_membership(stack, use->map_id) : NULL;

	if (!membership)
		return;
	membership->is_deleted = false;
	stack->used_ns = now_ns();
	stack->deleted_ns = 0;
}

void stacks_update(struct stacks *stacks)
{
	stubs_take_uses(stacks->stubs);
	if (stacks->session)
		stackd_poll(stacks->session, 0);
}

void stacks_await(struct stacks *stacks, const struct kept_stack *stack)
{
	if (stack->has_come)
		return;
	errno = 0;
	stackd_stack_put(stackd_lookup(stacks->session, stack->id, AWAIT_MS));
	/* Or else the tool would wait that long for each stack of a daemon that is stuck. */
	if (errno == ETIMEDOUT)
		stackd_finish(stacks->session, 0);
	stackd_poll(stacks->session, 0);
}

/* A use is lost if the stubs' ring is full. The stack is then taken to be in whichever map asks. */
bool stack_is_in_map(const struct kept_stack *stack, uint32_t map_id)
{
	const struct membership *membership = find_membership(stack, map_id);

	return membership ? !membership->is_deleted : !stack->map_count;
}

void stacks_delete(struct stacks *stacks, struct kept_stack *stack, uint32_t map_id)
{
	struct membership *membership = add_membership(stack, map_id);

	if (membership)
		membership->is_deleted = true;
	stubs_start_generation(stacks->stubs);
	for (uint32_t i = 0; i < stack->map_count; i++)
		if (!stack->maps[i].is_deleted)
			return;
	stack->deleted_ns = now_ns();
	stacks->next_sweep_ns = stacks->next_sweep_ns ?: stack->deleted_ns + QUIET_NS;
}

static uint64_t rank_of(const struct kept_stack *stack)
{
	return stack->deleted_ns ? 0 : stack->used_ns;
}

static int compare_ranks(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Stacks below the returned rank have to go. */
static uint64_t find_lowest_kept_rank(const struct stacks *stacks)
{
	size_t count = HASH_COUNT(stacks->by_key), i = 0;
	CLEANUP(freep) uint64_t *ranks = NULL;

	if (count <= stacks->limit || !(ranks = calloc(count, sizeof(*ranks))))
		return 0;
	for (const struct kept_stack *stack = stacks->by_key; stack; stack = stack->hh.next)
		ranks[i++] = rank_of(stack);
	qsort(ranks, count, sizeof(*ranks), compare_ranks);
	return ranks[count - stacks->limit + stacks->limit / SHARE - 1] + 1;
}

/* Calls that are under way may still return an id that was given back, so its stack stays. */
static void give_ids_back(struct stacks *stacks, uint64_t now)
{
	uint64_t lowest_kept = find_lowest_kept_rank(stacks);

	stacks->next_sweep_ns = 0;
	for (struct kept_stack *stack = stacks->by_key; stack; stack = stack->hh.next) {
		if (rank_of(stack) < lowest_kept ||
		    (stack->deleted_ns && stack->deleted_ns + QUIET_NS <= now)) {
			stacks_await(stacks, stack);
			stackd_forget(stacks->session, stack->id);
			stack->returned_ns = now;
		} else if (stack->deleted_ns) {
			stacks->next_sweep_ns = now + QUIET_NS;
		}
	}
}

bool stacks_sweep(struct stacks *stacks)
{
	struct stackd_counters counters = {.sz = sizeof(counters)};
	size_t count = HASH_COUNT(stacks->by_key);
	struct kept_stack *stack, *next;
	uint64_t now = now_ns();

	if (count <= stacks->limit && (!stacks->next_sweep_ns || now < stacks->next_sweep_ns))
		return false;
	stubs_start_generation(stacks->stubs);
	give_ids_back(stacks, now);
	/* After this, no new call returns one of those ids. */
	stackd_counters(stacks->session, &counters);
	stacks_update(stacks);
	count = HASH_COUNT(stacks->by_key);
	HASH_ITER(hh, stacks->by_key, stack, next) {
		if (stack->returned_ns == now && stack->used_ns < now) {
			stacks->counts.dropped += !stack->deleted_ns;
			free_stack(stacks, stack);
		}
	}
	return HASH_COUNT(stacks->by_key) < count;
}

void stacks_free(struct stacks *stacks)
{
	while (stacks->by_key)
		free_stack(stacks, stacks->by_key);
	refusals_free(&stacks->refusals);
}
