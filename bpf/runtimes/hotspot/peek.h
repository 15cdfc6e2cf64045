/* How the code that BPF and the worker share reads a VM. Each of them defines this. */
#pragma once

#include "bpf/runtimes/hotspot/layout.h"

/* Gives 0 for a word that can't be read. */
static __u64 hotspot_peek(const void *memory, __u64 address);
