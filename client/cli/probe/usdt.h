#pragma once

#include "client/cli/files/elf_file.h"

/* Whether the file has this USDT probe. Prints nothing. */
bool usdt_exists(const struct elf_file *file, const char *provider, const char *name);
