/*
 * Records that wait for room in a session's ring. A client may read nothing until it ends, so this
 * can grow long: all but the first few blocks are compressed, which repeated names do very well.
 */
#pragma once

#include "daemon/base/bytes.h"

struct backlog {
	struct backlog_block *blocks;
	size_t block_count;
	size_t records;
	size_t bytes; /* of memory */
};

/* Adds one record, of RECORD_MAX_SIZE at most. */
int backlog_push(struct backlog *backlog, struct bytes record);

/* The first whole records, RECORD_MAX_SIZE at most. Empty if there are none, or no memory. */
struct bytes backlog_peek(struct backlog *backlog);

/* Drops whole records from the start of what backlog_peek() gave. */
void backlog_pop(struct backlog *backlog, size_t size);

void backlog_release(struct backlog *backlog);
