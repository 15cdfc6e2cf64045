/* Gives the roster the names of Python's threads, and its asyncio tasks. */
#pragma once

#include "daemon/worker/runtimes/inspector.h"

/* As `list_threads` of struct runtime_reader. */
int python_list_threads(const struct memory *memory, const struct inspected_process *process,
			struct roster *roster);
