/* Tells whether Go built a file, and which version. See src/debug/buildinfo/buildinfo.go in Go. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

#define GO_VERSION_SIZE 28

/* The text is like "1.21.3" or "1.28-devel_1f2e3d4c", or empty if unknown. */
bool go_find_version(const struct elf_file *file, char out[GO_VERSION_SIZE]);
