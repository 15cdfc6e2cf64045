/* Between probe.c and the files for each kind of probe. */
#pragma once

#include "client/cli/probe/probe.h"

/* These find sites in `probe->file`, which is open. */
int function_resolve(struct probe *probe);
int usdt_resolve(struct probe *probe);

int tracepoint_resolve(struct probe *probe);

/* Takes virtual addresses. A site that is there already is not added again. */
int probe_add_site(struct probe *probe, uint64_t address, uint64_t semaphore);

/* The same for an address that the user chose, if it is safe. `function` is its start, or 0. */
int code_add_site(struct probe *probe, uint64_t address, uint64_t function);

/* Adds the functions among which an IFUNC's resolver chooses. */
int code_add_implementations(struct probe *probe, uint64_t resolver, uint64_t size);
