#include "client/cli/dump/thread_list.h"

#include "client/cli/base/array.h"
#include "client/cli/base/message.h"

#define NAMING_TIMEOUT_MS 60000

static bool keep_text(struct thread_list *list, const char **text)
{
	int number = *text ? intern_string(&list->store.strings, *text) : 0;

	if (*text && number >= 0)
		*text = number ? intern_key(&list->store.strings, number) : "";
	return number >= 0;
}

static int add_thread(void *context, const struct stackd_thread *thread)
{
	struct thread_list *list = context;
	struct listed_thread listed = {*thread, .stack = NO_STACK, .order = list->count};

	if (array_reserve(list->threads, list->capacity, list->count + 1) < 0 ||
	    !keep_text(list, &listed.thread.name) || !keep_text(list, &listed.thread.kind) ||
	    !keep_text(list, &listed.thread.waiting))
		return fail_memory();
	list->threads[list->count++] = listed;
	return 0;
}

static int by_process(const void *first, const void *second)
{
	const struct listed_thread *a = first, *b = second;

	if (a->thread.event.pid != b->thread.event.pid)
		return a->thread.event.pid < b->thread.event.pid ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* One part of a target may lie within another. A process's threads come in one run each time. */
static void drop_repeats(struct thread_list *list)
{
	size_t kept = 0;

	if (list->count)
		qsort(list->threads, list->count, sizeof(*list->threads), by_process);
	for (size_t i = 0, first = 0; i < list->count; i++) {
		struct listed_thread *thread = &list->threads[i];
		const struct listed_thread *leader = &list->threads[first];

		if (kept && leader->thread.event.pid != thread->thread.event.pid)
			first = kept;
		if (first == kept || (thread->order == leader->order + (kept - first) &&
				      thread->thread.event.tid != leader->thread.event.tid))
			list->threads[kept++] = *thread;
	}
	list->count = kept;
}

static int keep_stack(struct thread_list *list, struct stackd *session,
		      struct listed_thread *thread)
{
	const struct stackd_stack *stack = stackd_lookup(session, thread->thread.event.stack_id, 0);
	uint64_t identity;

	if (!stack)
		return 0;
	thread->stack = stack_store_add(&list->store, stack, &identity);
	thread->canonical_id = stack->canonical_id;
	unnamed_add(&list->unnamed, stack);
	refusals_add(&list->refusals, stack);
	stackd_stack_put(stack);
	return thread->stack < 0 ? fail_memory() : 0;
}

int thread_list_take(struct thread_list *list, struct stackd *session, const struct target *target,
		     struct stackd_threads_opts opts)
{
	int r = target_visit_threads(target, session, opts, add_thread, list);

	if (r < 0)
		return r;
	drop_repeats(list);
	r = stackd_finish(session, NAMING_TIMEOUT_MS);
	if (r < 0)
		return fail(r, "%s", stackd_last_error());
	for (size_t i = 0; r == 0 && i < list->count; i++)
		r = keep_stack(list, session, &list->threads[i]);
	return r;
}

const struct stack *thread_list_stack(struct thread_list *list, const struct listed_thread *thread)
{
	return thread->stack < 0
		       ? NULL
		       : stack_store_get(&list->store, thread->stack, thread->canonical_id);
}

void thread_list_free(struct thread_list *list)
{
	free(list->threads);
	unnamed_free(&list->unnamed);
	refusals_free(&list->refusals);
	stack_store_free(&list->store);
}
