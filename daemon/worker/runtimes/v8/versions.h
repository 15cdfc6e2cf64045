/* Finds versions among the constants of a file that has no symbol for them. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

/* All are 0 if none is found. */
struct v8_version {
	unsigned major, minor, patch;
};

/* V8's own, which is a string such as "14.9.207.2-rusty". The patch is left 0. */
struct v8_version v8_find_own_version(const struct elf_file *file);

/* The first from 1.0.0 on that follows a text, such as "Deno/". */
struct v8_version v8_find_version_after(const struct elf_file *file, const char *text);
