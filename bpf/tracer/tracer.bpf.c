/* All of the daemon's BPF programs. It loads this object several times, with a few enabled. */
#include "bpf/tracer/commands.h"
#include "bpf/tracer/entry.h"
#include "bpf/tracer/hooks.h"
#include "bpf/tracer/task_entry.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
