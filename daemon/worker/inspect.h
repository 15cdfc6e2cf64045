/* Answers WORKER_INSPECT and WORKER_ROSTER, by the inspector of the runtime. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/worker/protocol/messages.h"

int inspect_answer(const struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		   struct bytes input, struct buffer *out);

/* Drops what is kept for a `state`, if anything is. */
void inspect_close(uint64_t state);
