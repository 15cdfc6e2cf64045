/* The whole names of a VM's Java threads, of which the kernel keeps only 15 bytes. */
#pragma once

#include "daemon/worker/runtimes/inspector.h"

/* As an inspector's `list_threads`. `state` is a struct jvm. */
int jvm_list_threads(void *state, const struct memory *memory,
		     const struct inspected_process *process, struct roster *roster);
