/* What the machine code of LuaJIT's interpreter says about a build. See arch/. */
#pragma once

#include "bpf/runtimes/luajit/layout.h"
#include "daemon/worker/cfi/compile.h"

/* The interpreter takes about 16 KiB. */
#define LUAJIT_MIN_INTERPRETER 4096
#define LUAJIT_MAX_INTERPRETER 65535

/*
 * Fills `info`, and adds a rule with its place for each instruction unless `rows` is NULL. Returns
 * -ENOEXEC for a build that BPF can't read, before it has added any.
 */
int luajit_study_interpreter(struct bytes code, uint64_t address, struct luajit_info *info,
			     struct cfi_overlay *rows);

/* The function after the interpreter makes the FFI's calls. Its CFI is wrong at both its ends. */
int luajit_mend_ffi_call(struct bytes code, uint64_t address, struct cfi_overlay *rows);
