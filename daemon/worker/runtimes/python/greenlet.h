/* Unwind rules for greenlet's extension module, which gevent and eventlet build on. */
#pragma once

#include "daemon/worker/runtimes/reader.h"

/* As `list_rows` of struct runtime_reader. */
int greenlet_list_rows(const struct elf_file *file, struct cfi_overlay *out);
