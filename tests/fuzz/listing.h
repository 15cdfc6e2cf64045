/* Runs an inspector's `list_threads` on a process whose memory is the input, repeated without end.
 */
#pragma once

#include "daemon/worker/runtimes/inspector.h"

#define LISTING_READS 20000

struct endless_image {
	struct bytes bytes;
	size_t reads;
};

static inline bool read_endless(void *ctx, uint64_t address, void *out, size_t size)
{
	struct endless_image *image = ctx;

	if (image->reads++ > LISTING_READS)
		return false;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = image->bytes.data[(address + i) % image->bytes.size];
	image->reads += size / 64;
	return true;
}

static inline void list_in_image(const struct inspector *inspector, void *state,
				 const struct inspected_process *process, struct bytes bytes)
{
	CLEANUP(buffer_release) struct buffer out = {0};
	struct endless_image image = {bytes, 0};
	struct process_memory memory = {.memory = {read_endless, &image}};
	struct roster roster = {&out, &memory, now_ns() + 20 * NS_PER_MS, 0};

	if (state && bytes.size && buffer_append(&out, "", 1) == 0)
		inspector->list_threads(state, &memory.memory, process, &roster);
}
