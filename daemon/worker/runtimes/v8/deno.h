/* V8's layouts in Deno, which is built without the constants that describe them. */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/worker/runtimes/v8/versions.h"

/* Returns false for a version of V8 whose layouts are unknown. */
bool v8_read_deno_layout(const struct elf_file *file, struct v8_version version,
			 struct v8_layout *out);
