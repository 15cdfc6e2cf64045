/* Has a worker list one process's threads as one of its runtimes knows them. For the event loop. */
#pragma once

#include "daemon/runtimes/runtime.h"

struct roll_call;

/* `items` are those of protocol/roster.h, and unchecked. With an `error`, some are missing. */
typedef void roll_call_fn(void *ctx, int error, struct bytes items);

/*
 * The instance's `process` must be set, and nothing in it need last. `done` is called once and
 * later, and then the call is no more. Returns NULL if out of memory.
 */
struct roll_call *roll_call_start(const struct runtime_instance *instance, roll_call_fn *done,
				  void *ctx);

/* Takes NULL. `done` will not be called. */
void roll_call_cancel(struct roll_call *call);
