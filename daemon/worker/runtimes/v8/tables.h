/* V8's tables of the sizes of bytecodes, and of the operands in the deoptimiser's translations. */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/worker/elf/elf_file.h"

/* Finds each by its symbol, or else by how it starts. One that is not found stays zero. */
void v8_read_tables(const struct elf_file *file, struct v8_info *v8);
