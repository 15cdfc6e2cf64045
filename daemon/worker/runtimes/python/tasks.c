/*
 * A task that has not ended is in a circular list of the thread that made it, or of the interpreter
 * once that thread has gone. See Modules/_asynciomodule.c in CPython.
 */
#include "daemon/worker/runtimes/python/tasks.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/worker/runtimes/python/awaits.h"

#define MAX_MODULE_WORDS 4
#define MAX_STATE_WORDS 32
#define MAX_THREADS 65536
#define THREAD_INTERPRETER (2 * PYTHON_WORD)

/* How often something is read before it counts as changing too fast. */
#define LIST_TRIES 64
#define TRIES 4

/*
 * A busy task comes back to the same states at the same addresses. To pass for still, it would have
 * to keep in step with this many comparisons, which go in both directions.
 */
#define COMPARISONS 4

/* Tasks that were made together lie together, so this many share their reads. */
#define BATCH 64

/* _Py_AsyncioDebug, the content of the section .AsyncioDebug. */
struct asyncio_offsets {
	uint64_t task_size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
	uint64_t interpreter_size, interpreter_tasks;
	uint64_t thread_size, running_loop, running_task, thread_tasks;
};

struct node {
	uint64_t next, previous;
};

/* One look at a task. */
struct sighting {
	uint64_t task, name_object, future;
	struct python_chain chain;
	enum python_chain_state state; /* "running" also stands for ended */
	char *name, *waiting;
};

struct lister {
	struct python_heap *heap;
	struct roster *roster;
	struct asyncio_offsets offsets;
	struct buffer tasks; /* their addresses, the newest of each list first */
	struct sighting batch[BATCH];
};

static bool is_plausible(const struct asyncio_offsets *it, const struct python_heap *heap)
{
	return it->interpreter_size == heap->more.interpreter_size &&
	       it->interpreter_tasks < it->interpreter_size && it->thread_tasks < it->thread_size &&
	       it->task_size <= PYTHON_STRUCT_SIZE && it->node < it->task_size &&
	       it->name < it->task_size && it->coroutine < it->task_size &&
	       it->is_task < it->coroutine && it->is_task > heap->header;
}

/*
 * The module's state points to the offsets. That finds them whether the module is built in or a
 * file of its own, and even if the file has been replaced.
 */
static bool find_offsets(struct python_heap *heap, uint64_t module, struct asyncio_offsets *out)
{
	for (uint64_t i = 1; i < MAX_MODULE_WORDS; i++) {
		uint64_t state = python_word(heap, module + heap->header + i * PYTHON_WORD);

		for (uint64_t j = 0; state && j < MAX_STATE_WORDS; j++) {
			uint64_t address = python_word(heap, state + j * PYTHON_WORD);

			if (memory_read(heap->memory, address, out, sizeof(*out)) &&
			    is_plausible(out, heap))
				return true;
		}
	}
	return false;
}

/* A list can be longer than one share of reads. */
static bool has_time(struct lister *lister)
{
	return roster_go_on(lister->roster) == 0;
}

/*
 * New tasks join at the end, and may have the address of one that has just ended. Going backwards,
 * such a task can't make the walk leave out an older one.
 */
static bool walk_list(struct lister *lister, uint64_t head)
{
	const struct memory *memory = lister->heap->memory;
	uint64_t at = head;
	struct node node;

	if (!memory_read(memory, head, &node, sizeof(node)))
		return false;
	while (node.previous != head) {
		uint64_t later = at, task = node.previous - lister->offsets.node;

		at = node.previous;
		if (!has_time(lister) || !memory_read(memory, at, &node, sizeof(node)) ||
		    node.next != later || buffer_append(&lister->tasks, &task, sizeof(task)) < 0)
			return false;
	}
	return true;
}

static bool collect_list(struct lister *lister, uint64_t head)
{
	size_t size = lister->tasks.size;

	for (int i = 0; i < LIST_TRIES && has_time(lister); i++) {
		lister->tasks.size = size;
		if (walk_list(lister, head))
			return true;
	}
	return false;
}

/* The interpreter's list comes last, since it takes the tasks of a thread that ends meanwhile. */
static bool collect(struct lister *lister, uint64_t interpreter)
{
	const struct python_layout *layout = &lister->heap->layout;
	const struct memory *memory = lister->heap->memory;
	uint64_t thread = memory_word(memory, interpreter + layout->interpreter_threads);

	lister->tasks.size = 0;
	for (int i = 0; thread; i++) {
		uint64_t next = memory_word(memory, thread + layout->thread_next);

		if (i == MAX_THREADS ||
		    memory_word(memory, thread + THREAD_INTERPRETER) != interpreter ||
		    !collect_list(lister, thread + lister->offsets.thread_tasks))
			return false;
		thread = next;
	}
	return collect_list(lister, interpreter + lister->offsets.interpreter_tasks);
}

static bool is_live_task(struct lister *lister, uint64_t object)
{
	struct python_heap *heap = lister->heap;

	return memory_number(&heap->recent.memory, object + lister->offsets.is_task, 1) == 1 &&
	       python_word(heap, object + lister->offsets.node);
}

static void forget_texts(struct sighting *it)
{
	free(TAKE_PTR(it->name));
	free(TAKE_PTR(it->waiting));
}

static void sight(struct lister *lister, struct sighting *it)
{
	uint64_t coroutine = it->task + lister->offsets.coroutine;
	struct python_chain *chain = &it->chain;

	forget_texts(it);
	chain->heap = lister->heap;
	python_chain_reset(chain);
	it->state = PYTHON_CHAIN_RUNNING;
	if (!is_live_task(lister, it->task))
		return;
	it->name_object = python_chain_note(chain, it->task + lister->offsets.name, PYTHON_WORD);
	/* The future that will wake a task is the member before its coroutine. */
	it->future = python_chain_note(chain, coroutine - PYTHON_WORD, PYTHON_WORD);
	it->state = python_chain_follow(chain, python_chain_note(chain, coroutine, PYTHON_WORD));
}

/* Until it is asked for its name, a task has only its number. */
static char *read_name(struct python_heap *heap, uint64_t name)
{
	uint64_t number = python_number(heap, name);
	char *text;

	if (!number)
		return python_text(heap, name);
	return asprintf(&text, "Task-%" PRIu64, number) < 0 ? NULL : text;
}

/* A future of another class may have anything where a task has its members. */
static bool is_linked(struct python_heap *heap, uint64_t node)
{
	return python_word(heap, python_word(heap, node) + offsetof(struct node, previous)) == node;
}

static char *describe_wait(struct lister *lister, uint64_t future)
{
	struct python_heap *heap = lister->heap;
	char type[PYTHON_MAX_TYPE_NAME], *text;
	CLEANUP(freep) char *name = NULL;
	const char *dot;

	if (!future)
		return strdup("ready");
	if (is_live_task(lister, future) && is_linked(heap, future + lister->offsets.node))
		name = read_name(heap, python_word(heap, future + lister->offsets.name));
	python_type_name(heap, python_type_of(heap, future), type);
	dot = strrchr(type, '.');
	return asprintf(&text, "awaits %s", name ?: dot ? dot + 1 : type) < 0 ? NULL : text;
}

static void read_texts(struct lister *lister, struct sighting *it)
{
	it->name = read_name(lister->heap, it->name_object);
	if (it->chain.has_failed)
		return;
	it->waiting = describe_wait(lister, it->future);
	python_chain_load_code(&it->chain);
}

/* Texts and code are read between two comparisons, while the task keeps them alive. */
static void read_tasks(struct lister *lister, struct sighting *all, size_t count)
{
	memory_cache_clear(&lister->heap->recent);
	for (size_t i = 0; i < count; i++)
		sight(lister, &all[i]);
	for (int round = 0; round < COMPARISONS; round++) {
		memory_cache_clear(&lister->heap->recent);
		for (size_t i = 0; i < count; i++) {
			if (all[i].state == PYTHON_CHAIN_RUNNING)
				continue;
			python_chain_compare(&all[i].chain, round % 2 == 0);
			if (round == 0)
				read_texts(lister, &all[i]);
		}
	}
}

static int list_task(struct lister *lister, struct sighting *it)
{
	struct roster *roster = lister->roster;
	bool is_still;
	int r;

	for (int i = 1; i < TRIES && it->chain.has_failed; i++)
		read_tasks(lister, it, 1);
	if (it->state == PYTHON_CHAIN_RUNNING)
		return 0;
	is_still = !it->chain.has_failed;
	r = roster_add_task(roster, &(struct roster_task){"task", it->task, it->name,
							  is_still ? it->waiting : NULL});
	if (r < 0)
		return r;
	if (!is_still || it->state != PYTHON_CHAIN_WHOLE)
		roster_end_task(roster, STACKD_END_RUNTIME_UNREADABLE);
	return is_still ? python_chain_list(&it->chain, roster) : 0;
}

/* Takes the last few of the collected tasks. */
static int list_batch(struct lister *lister)
{
	const uint64_t *tasks = (const void *)lister->tasks.data;
	size_t left = lister->tasks.size / sizeof(*tasks), count = MIN(left, BATCH);
	int r = 0;

	for (size_t i = 0; i < count; i++)
		lister->batch[i].task = tasks[left - 1 - i];
	lister->tasks.size -= count * sizeof(*tasks);
	read_tasks(lister, lister->batch, count);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = list_task(lister, &lister->batch[i]);
	return r;
}

static int list_all(struct lister *lister, uint64_t interpreter)
{
	bool is_whole = false;
	int r = 0;

	for (int i = 0; i < TRIES && !is_whole; i++)
		is_whole = collect(lister, interpreter);
	while (r == 0 && lister->tasks.size)
		r = roster_go_on(lister->roster) ?: list_batch(lister);
	return r == 0 && !is_whole ? -EBUSY : r;
}

int python_list_tasks(struct python_heap *heap, uint64_t interpreter, uint64_t module,
		      struct roster *roster)
{
	struct lister lister = {.heap = heap, .roster = roster};
	int r = find_offsets(heap, module, &lister.offsets) ? list_all(&lister, interpreter)
							    : -ENOTSUP;

	buffer_release(&lister.tasks);
	for (size_t i = 0; i < BATCH; i++) {
		forget_texts(&lister.batch[i]);
		python_chain_release(&lister.batch[i].chain);
	}
	return r;
}
