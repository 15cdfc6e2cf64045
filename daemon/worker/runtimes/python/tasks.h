/* Lists the asyncio tasks that are not running, from CPython 3.14 on. */
#pragma once

#include "daemon/worker/runtimes/python/heap.h"
#include "daemon/worker/runtimes/roster.h"

/* `module` is the interpreter's _asyncio. */
int python_list_tasks(struct python_heap *heap, uint64_t interpreter, uint64_t module,
		      struct roster *roster);
