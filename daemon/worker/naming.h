/*
 * Answers requests for names and calls. Making a symbolizer is slow and asking one is quick, so the
 * most recently used ones are kept, with their files, within a limit on their memory.
 */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/names.h"
#include "daemon/worker/protocol/messages.h"
#include "daemon/worker/runtimes/names_reply.h"

void naming_set_limit(uint64_t bytes);

int naming_answer(const struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		  struct buffer *out, uint64_t *unanswered);

/* Frees every symbolizer. Returns whether there was one. */
bool naming_free_memory(void);

/*
 * Drops every symbolizer that is not listed. Only this closes their files, which can stall, so that
 * a request for another file never gets the blame.
 */
void naming_keep_only(const uint64_t *ids, size_t count);
