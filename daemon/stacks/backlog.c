#include "daemon/stacks/backlog.h"

#include <linux/types.h>
#include <utlist.h>
#include <zlib.h>

#include "proto/records.h"

#define BLOCK_SIZE (128 * KIB)
#define PLAIN_BLOCKS 32

_Static_assert(BLOCK_SIZE <= RECORD_MAX_SIZE, "a block is delivered at once");

struct backlog_block {
	struct backlog_block *prev, *next;
	struct buffer data;
	size_t plain_size; /* 0 unless `data` is compressed */
	size_t consumed;
};

static void replace_data(struct backlog *backlog, struct backlog_block *block, void *data,
			 size_t size)
{
	backlog->bytes += size - block->data.capacity;
	buffer_release(&block->data);
	block->data = (struct buffer){data, size, size};
}

/* A block that can't be compressed stays as it is. */
static void pack(struct backlog *backlog, struct backlog_block *block)
{
	uLongf size = compressBound(block->data.size);
	CLEANUP(freep) Bytef *room = malloc(size);
	void *packed;

	if (!room ||
	    compress2(room, &size, block->data.data, block->data.size, Z_BEST_SPEED) != Z_OK)
		return;
	packed = malloc(size);
	if (!packed)
		return;
	block->plain_size = block->data.size;
	replace_data(backlog, block, memcpy(packed, room, size), size);
}

static bool unpack(struct backlog *backlog, struct backlog_block *block)
{
	uLongf size = block->plain_size;
	CLEANUP(freep) Bytef *plain = malloc(size);

	if (!plain || uncompress(plain, &size, block->data.data, block->data.size) != Z_OK)
		return false;
	block->plain_size = 0;
	replace_data(backlog, block, TAKE_PTR(plain), size);
	return true;
}

static void drop_block(struct backlog *backlog, struct backlog_block *block)
{
	replace_data(backlog, block, NULL, 0);
	DL_DELETE(backlog->blocks, block);
	backlog->block_count--;
	free(block);
}

int backlog_push(struct backlog *backlog, struct bytes record)
{
	struct backlog_block *block = backlog->blocks ? backlog->blocks->prev : NULL;
	size_t before;
	int r;

	if (!block || block->plain_size || block->data.size + record.size > BLOCK_SIZE) {
		if (block && !block->plain_size && backlog->block_count > PLAIN_BLOCKS)
			pack(backlog, block);
		block = calloc(1, sizeof(*block));
		if (!block)
			return -ENOMEM;
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a head has a `prev` */
		DL_APPEND(backlog->blocks, block);
		backlog->block_count++;
	}
	before = block->data.capacity;
	r = buffer_append(&block->data, record.data, record.size);
	backlog->bytes += block->data.capacity - before;
	if (r == 0)
		backlog->records++;
	else if (!block->data.size)
		drop_block(backlog, block);
	return r;
}

struct bytes backlog_peek(struct backlog *backlog)
{
	struct backlog_block *block = backlog->blocks;

	if (!block || (block->plain_size && !unpack(backlog, block)))
		return (struct bytes){0};
	return (struct bytes){block->data.data + block->consumed,
			      block->data.size - block->consumed};
}

void backlog_pop(struct backlog *backlog, size_t size)
{
	struct backlog_block *block = backlog->blocks;

	for (size_t end = block->consumed + size; block->consumed < end; backlog->records--) {
		struct record_header header;

		memcpy(&header, block->data.data + block->consumed, sizeof(header));
		block->consumed += header.size;
	}
	if (block->consumed == block->data.size)
		drop_block(backlog, block);
}

void backlog_release(struct backlog *backlog)
{
	while (backlog->blocks)
		drop_block(backlog, backlog->blocks);
	backlog->records = 0;
}
