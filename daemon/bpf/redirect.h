/* Makes the entry for task iterators read its task, not the current one: see bpf/abi/mirror.h. */
#pragma once

#include "daemon/bpf/loader.h"

/* Call this once, before the first object is opened. */
int redirect_register(void);

/* Loads an open object with `native_task_entry` enabled. */
int redirect_load(struct tracer_bpf *object);
