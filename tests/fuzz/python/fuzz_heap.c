/*
 * The input is a process's memory from address 0, and starts with the runtime info's data. Its
 * threads and tasks are listed.
 */
#include "daemon/worker/runtimes/python/heap.h"
#include "daemon/worker/runtimes/python/threads.h"

#define MAX_READS 5000

struct image {
	struct bytes bytes;
	size_t reads_left;
};

static bool read_image(void *ctx, uint64_t address, void *out, size_t size)
{
	struct image *image = ctx;

	if (!image->reads_left || address > image->bytes.size || size > image->bytes.size - address)
		return false;
	image->reads_left--;
	memcpy(out, image->bytes.data + address, size);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer out = {0};
	struct image image = {{data, size}, MAX_READS};
	struct process_memory process = {.memory = {read_image, &image}};
	struct roster roster = {.out = &out, .memory = &process, .until_ns = UINT64_MAX};
	struct python_full_info python;
	struct runtime_info info = {0};

	if (!memory_read(&process.memory, 0, &python, sizeof(python)))
		return 0;
	python.shared.layout.string_kind_shift %= 32; /* as the recogniser finds it */
	memcpy(info.data, &python, sizeof(python));
	python_list_threads(&process.memory, &(struct inspected_process){.info = &info}, &roster);
	return 0;
}
