/* All of the daemon's BPF programs. It loads this object several times, with a few enabled. */
#include "commands.h"
#include "entry.h"
#include "hooks.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
