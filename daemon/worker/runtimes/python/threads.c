#include "daemon/worker/runtimes/python/threads.h"

#include "daemon/worker/runtimes/python/tasks.h"

#define MAX_INTERPRETERS 1024
#define TRIES 4

/* A dict that grows while it is read is read again. */
static bool read_dict(struct python_heap *heap, uint64_t dict, struct buffer *out)
{
	for (int i = 0; i < TRIES; i++) {
		out->size = 0;
		memory_cache_clear(&heap->recent);
		if (python_dict_entries(heap, dict, out))
			return true;
	}
	return false;
}

/* Python makes up names for the threads that it has not started. The kernel's say more. */
static bool is_foreign(struct python_heap *heap, uint64_t thread)
{
	char type[PYTHON_MAX_TYPE_NAME];

	python_type_name(heap, python_type_of(heap, thread), type);
	return strcmp(type, "_MainThread") == 0 || strcmp(type, "_DummyThread") == 0;
}

/* Returns the thread's id, or 0. */
static uint64_t read_thread(struct python_heap *heap, uint64_t thread, char **name)
{
	CLEANUP(buffer_release) struct buffer attributes = {0};

	memory_cache_clear(&heap->recent);
	if (is_foreign(heap, thread) || !python_attributes(heap, thread, &attributes))
		return 0;
	*name = python_text(heap, python_lookup(heap, &attributes, "_name"));
	return *name ? python_number(heap, python_lookup(heap, &attributes, "_native_id")) : 0;
}

/* A thread that is renamed or ends between two readings keeps the kernel's name. */
static int name_thread(struct python_heap *heap, uint64_t thread, struct roster *roster)
{
	CLEANUP(freep) char *name = NULL;
	CLEANUP(freep) char *again = NULL;
	uint64_t tid = read_thread(heap, thread, &name);

	if (!tid || read_thread(heap, thread, &again) != tid || strcmp(name, again) != 0)
		return 0;
	return roster_name_thread(roster, tid, name);
}

/* See Lib/threading.py in CPython. A module starts with its dict. */
static int name_threads(struct python_heap *heap, uint64_t module, struct roster *roster)
{
	CLEANUP(buffer_release) struct buffer entries = {0};
	const struct python_entry *threads;
	int r = 0;

	if (!read_dict(heap, python_word(heap, module + heap->header), &entries) ||
	    !read_dict(heap, python_lookup(heap, &entries, "_active"), &entries))
		return 0;
	threads = (const void *)entries.data;
	for (size_t i = 0; r == 0 && i < entries.size / sizeof(*threads); i++)
		r = name_thread(heap, threads[i].value, roster);
	return r;
}

/* A program can keep a module from being imported by putting None in its place. */
static uint64_t find_module(struct python_heap *heap, const struct buffer *modules,
			    const char *name)
{
	uint64_t module = python_lookup(heap, modules, name);
	char type[PYTHON_MAX_TYPE_NAME];

	python_type_name(heap, python_type_of(heap, module), type);
	return strcmp(type, "module") == 0 ? module : 0;
}

static int list_interpreter(struct python_heap *heap, uint64_t interpreter, struct roster *roster)
{
	CLEANUP(buffer_release) struct buffer modules = {0};
	uint64_t dict = memory_word(heap->memory, interpreter + heap->more.interpreter_modules);
	uint64_t threading, asyncio;
	int r;

	if (!dict) /* it is starting or ending */
		return 0;
	if (!read_dict(heap, dict, &modules))
		return -EBUSY;
	threading = find_module(heap, &modules, "threading");
	asyncio = heap->more.generator_frame ? find_module(heap, &modules, "_asyncio") : 0;
	r = threading ? name_threads(heap, threading, roster) : 0;
	return r == 0 && asyncio ? python_list_tasks(heap, interpreter, asyncio, roster) : r;
}

int python_list_threads(const struct memory *memory, const struct inspected_process *process,
			struct roster *roster)
{
	CLEANUP(freep) struct python_heap *heap = calloc(1, sizeof(*heap));
	struct python_full_info info;
	uint64_t at;
	int r = 0;

	if (!heap)
		return -ENOMEM;
	memcpy(&info, process->info->data, sizeof(info));
	heap->layout = info.shared.layout;
	heap->more = info.heap;
	heap->code_type = process->bias + info.shared.code_type;
	heap->header = heap->layout.object_type + PYTHON_WORD;
	heap->memory = memory;
	memory_cache_open_pages(&heap->recent, memory, &heap->pages);
	memory_cache_open(&heap->types, memory);
	at = memory_word(memory,
			 process->bias + info.shared.runtime + heap->layout.runtime_interpreters);
	for (int i = 0; at && r == 0; i++) {
		r = i < MAX_INTERPRETERS ? list_interpreter(heap, at, roster) : -E2BIG;
		at = memory_word(memory, at + heap->layout.interpreter_next);
	}
	interpreter_store_release(&heap->codes);
	return r;
}
