/*
 * V8's layouts, from the `v8dbg_` constants that it exports for post-mortem debuggers. V8's
 * tools/gen-postmortem-metadata.py makes them.
 */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/worker/elf/elf_file.h"

/* Returns -ENOENT for a build without the constants, and -ENOTSUP for an unknown layout. */
int v8_read_layout(const struct elf_file *file, struct v8_layout *out);

/* The number of up to 8 bytes at an address of the file. What is only in memory is 0. */
uint64_t v8_number_at(const struct elf_file *file, uint64_t address, size_t size);

/* The header of .text, or zeros. */
GElf_Shdr v8_code_section(const struct elf_file *file);
