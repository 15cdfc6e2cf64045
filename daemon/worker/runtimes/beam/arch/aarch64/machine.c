#include "daemon/worker/runtimes/beam/machine.h"

/* Here the JIT keeps the Erlang stack in a register of its own, which BPF does not follow. */
bool beam_read_machine_code(const struct elf_file *file UNUSED,
			    const struct beam_anchors *anchors UNUSED, struct beam_info *out UNUSED,
			    struct runtime_info *info UNUSED)
{
	return false;
}
