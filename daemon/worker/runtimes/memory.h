/* Reads a process's memory, every byte of which is hostile and may change between two reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct memory {
	/* All of the bytes or none. It also fails once a call has used up its share of reads. */
	bool (*read)(void *ctx, uint64_t address, void *out, size_t size);
	void *ctx;
};

static inline bool memory_read(const struct memory *memory, uint64_t address, void *out,
			       size_t size)
{
	return !size || memory->read(memory->ctx, address, out, size);
}

/* An unsigned number of up to 8 bytes, or 0 if it can't be read. */
static inline uint64_t memory_number(const struct memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return size <= sizeof(number) && memory_read(memory, address, &number, size) ? number : 0;
}

static inline uint64_t memory_word(const struct memory *memory, uint64_t address)
{
	return memory_number(memory, address, sizeof(uint64_t));
}

/* Copies a string with its NUL. Returns false if it can't be read or does not fit. */
bool memory_string(const struct memory *memory, uint64_t address, char *out, size_t capacity);

/* The memory of a live process. A read can wait for a stalled filesystem. */
struct process_memory {
	struct memory memory;
	int fd;	   /* stays with the program that the process ran when it was opened */
	bool gone; /* that program has ended */
	uint64_t allowance;
};

/* `fd` is a borrowed /proc/PID/mem, or -1 if the process has gone. */
void process_memory_init(struct process_memory *process, int fd);

/* Gives the next call its share of reads, so that no cycle in the process's data is endless. */
const struct memory *process_memory_renew(struct process_memory *process);

/* A divisor of every page size, so a block can be read if any of its bytes can. */
#define MEMORY_CACHE_BLOCK 512
#define MEMORY_CACHE_BLOCKS 61

/* Saves the system calls of many small reads that lie close together. It lasts for one call. */
struct memory_cache {
	struct memory memory;
	const struct memory *source;
	uint64_t numbers[MEMORY_CACHE_BLOCKS]; /* of the blocks, plus one */
	size_t block_size;
	uint8_t *blocks;
	uint8_t own_blocks[MEMORY_CACHE_BLOCKS * MEMORY_CACHE_BLOCK];
};

const struct memory *memory_cache_open(struct memory_cache *cache, const struct memory *source);

/* The same with the largest such blocks, for going through many objects that lie side by side. */
#define MEMORY_CACHE_PAGE 4096

struct memory_pages {
	uint8_t bytes[MEMORY_CACHE_BLOCKS * MEMORY_CACHE_PAGE];
};

void memory_cache_open_pages(struct memory_cache *cache, const struct memory *source,
			     struct memory_pages *pages);

/* Makes the next reads see the process as it is now. */
void memory_cache_clear(struct memory_cache *cache);
