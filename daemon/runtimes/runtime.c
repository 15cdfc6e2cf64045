#include "daemon/runtimes/runtime.h"

#define DECLARE_RUNTIME(name) extern const struct runtime name##_runtime;
RUNTIMES(DECLARE_RUNTIME)

const struct runtime *runtime_by_number(uint32_t number)
{
#define LIST_RUNTIME(name) &name##_runtime,
	static const struct runtime *const runtimes[] = {NULL, RUNTIMES(LIST_RUNTIME)};

	return number < ARRAY_SIZE(runtimes) ? runtimes[number] : NULL;
}
