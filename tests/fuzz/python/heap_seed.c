/* Writes a memory for fuzz_heap.c, with a named thread and a task that awaits a future. */
#include <stdio.h>

#include "daemon/worker/runtimes/python/heap.h"

static uint64_t memory[1024];
static size_t used = 64;

static uint64_t put(const void *data, size_t size)
{
	uint64_t address = used * PYTHON_WORD;

	memcpy(&memory[used], data, size);
	used += size / PYTHON_WORD + 1;
	return address;
}

#define PUT(...) put((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define AT(address) memory[(address) / PYTHON_WORD]

static uint64_t type(const char *name, uint64_t flags)
{
	return PUT([3] = put(name, strlen(name)), [21] = flags);
}

static uint64_t str_type, dict_type;

static uint64_t str(const char *text)
{
	uint64_t object = PUT(1, str_type, strlen(text), 0x64);

	put(text, strlen(text));
	return object;
}

static uint64_t dict(const char *key, uint64_t value, const char *key2, uint64_t value2)
{
	return PUT(1, dict_type, 2, 0,
		   PUT(1, 0x010303, 0, 2, 0, str(key), value, str(key2), value2));
}

static uint64_t add_task(uint64_t head, uint64_t code_type, uint64_t name)
{
	uint64_t lines = PUT(1, 0, 2, 0, 0x02ef), future = PUT(1, type("_asyncio.FutureIter", 0));
	uint64_t code = PUT(1, code_type, str("wait"), str("a.py"), lines, 7);
	uint64_t coroutine = PUT(1, type("coroutine", 0), 2, code, code + 50, 1, PUT(future) + 8);
	uint64_t task = PUT(1, 0, 0, 1, future, coroutine, name, head, head);

	return task + 56;
}

int main(void)
{
	struct python_full_info info = {.shared.layout = {.minor = 13,
							  .interpreter_threads = 8,
							  .interpreter_next = 16,
							  .thread_next = 8,
							  .frame_instruction = 8,
							  .frame_owner = 16,
							  .object_type = 8,
							  .code_name = 16,
							  .code_file = 24,
							  .code_lines = 32,
							  .code_first_line = 40,
							  .code_size = 48,
							  .bytes_size = 16,
							  .bytes_data = 32,
							  .string_length = 16,
							  .string_state = 24,
							  .string_ascii_data = 40,
							  .string_kind_shift = 2},
					.heap = {0x030f00f0, 1, 64, 24, 0, 24, 24, 16}};
	uint64_t module = type("module", 0), number = PUT(1, type("int", 1 << 24), 8, 5);
	uint64_t offsets = PUT(80, 48, 0, 24, 0, 40, 56, 64, 32, 64, 0, 0, 24);
	uint64_t interpreter = PUT([5] = 0), state = PUT(0, 0, interpreter, 0, 0), thread;

	str_type = type("str", 1 << 28);
	dict_type = type("dict", 1 << 29);
	thread = PUT(dict("_name", str("worker"), "_native_id", number), 1, type("Thread", 16)) + 8;
	AT(interpreter + 8) = state;
	AT(interpreter + 24) =
		dict("threading", PUT(1, module, dict("_active", dict("1", thread, "", 0), "", 0)),
		     "_asyncio", PUT(1, module, 0, PUT(offsets)));
	AT(interpreter + 40) = interpreter + 32;
	info.shared.code_type = type("code", 0);
	AT(state + 32) = add_task(state + 24, info.shared.code_type, number);
	info.shared.runtime = PUT(interpreter);
	memcpy(memory, &info, sizeof(info));
	return fwrite(memory, PYTHON_WORD, used, stdout) != used;
}
