#include "daemon/worker/runtimes/memory.h"

#include <sys/param.h>

#include "daemon/base/util.h"

/* In bytes. A read costs about as much as a page of it does. */
#define ALLOWANCE (512 * MIB)
#define READ_COST (4 * KIB)

/* A divisor of every page size, so that no read goes on to a page that the string isn't in. */
#define STRING_PIECE 256

bool memory_string(const struct memory *memory, uint64_t address, char *out, size_t capacity)
{
	for (size_t done = 0, size; done < capacity; done += size) {
		size = MIN(STRING_PIECE - (address + done) % STRING_PIECE, capacity - done);
		if (!memory_read(memory, address + done, out + done, size))
			return false;
		if (memchr(out + done, '\0', size))
			return true;
	}
	return false;
}

static bool read_process(void *ctx, uint64_t address, void *out, size_t size)
{
	struct process_memory *process = ctx;
	ssize_t got;

	if (size >= process->allowance || READ_COST > process->allowance - size) {
		process->allowance = 0;
		return false;
	}
	process->allowance -= READ_COST + size;
	if (process->gone || address > INT64_MAX)
		return false;
	got = pread(process->fd, out, size, (off_t)address);
	process->gone = got == 0;
	return got == (ssize_t)size;
}

void process_memory_init(struct process_memory *process, int fd)
{
	*process = (struct process_memory){
		.memory = {read_process, process}, .fd = fd, .gone = fd < 0};
}

const struct memory *process_memory_renew(struct process_memory *process)
{
	process->allowance = ALLOWANCE;
	return &process->memory;
}

static bool read_cached(void *ctx, uint64_t address, void *out, size_t size)
{
	struct memory_cache *cache = ctx;
	uint64_t number = address / cache->block_size + 1, offset = address % cache->block_size;
	size_t slot = number % MEMORY_CACHE_BLOCKS;
	uint8_t *block = cache->blocks + slot * cache->block_size;

	if (size > cache->block_size - offset)
		return memory_read(cache->source, address, out, size);
	if (cache->numbers[slot] != number) {
		cache->numbers[slot] = 0;
		if (!memory_read(cache->source, address - offset, block, cache->block_size))
			return memory_read(cache->source, address, out, size);
		cache->numbers[slot] = number;
	}
	memcpy(out, block + offset, size);
	return true;
}

const struct memory *memory_cache_open(struct memory_cache *cache, const struct memory *source)
{
	cache->memory = (struct memory){read_cached, cache};
	cache->source = source;
	cache->block_size = MEMORY_CACHE_BLOCK;
	cache->blocks = cache->own_blocks;
	memory_cache_clear(cache);
	return &cache->memory;
}

void memory_cache_open_pages(struct memory_cache *cache, const struct memory *source,
			     struct memory_pages *pages)
{
	memory_cache_open(cache, source);
	cache->block_size = MEMORY_CACHE_PAGE;
	cache->blocks = pages->bytes;
}

void memory_cache_clear(struct memory_cache *cache)
{
	memset(cache->numbers, 0, sizeof(cache->numbers));
}
