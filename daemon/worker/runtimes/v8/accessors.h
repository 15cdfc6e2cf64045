/* Reads V8's machine code, for what a stripped file has no symbols for. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

/* What a function without arguments or branches returns, or 0 if it is any other. */
uint64_t v8_value_returned(const struct elf_file *file, uint64_t function);

/* The first address that a function refers to, or 0. */
uint64_t v8_address_used(const struct elf_file *file, uint64_t function);

/* Visits the calls whose last two of four arguments are a constant text and a constant number. */
void v8_list_named_numbers(const struct elf_file *file,
			   void (*visit)(void *ctx, const char *name, uint32_t number), void *ctx);
