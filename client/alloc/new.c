/*
 * Stand-ins for C++'s operators new and delete, under their mangled names. What comes next is:
 *
 *   - the C++ runtime's, which calls malloc() and is sampled there;
 *   - an allocator's own, as jemalloc and tcmalloc have, which is sampled here;
 *   - or nothing, in a C program that loads C++ code later. Then malloc() does the work.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "client/alloc/sampler.h"

/* Each further parameter of each form is a size, an alignment or a reference: one word. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

/* X(name, whether the second parameter is an alignment) */
#define NEWS(X)                                     \
	X(_Znwm, false)                             \
	X(_Znam, false)                             \
	X(_ZnwmRKSt9nothrow_t, false)               \
	X(_ZnamRKSt9nothrow_t, false)               \
	X(_ZnwmSt11align_val_t, true)               \
	X(_ZnamSt11align_val_t, true)               \
	X(_ZnwmSt11align_val_tRKSt9nothrow_t, true) \
	X(_ZnamSt11align_val_tRKSt9nothrow_t, true)

#define DELETES(X)                             \
	X(_ZdlPv)                              \
	X(_ZdaPv)                              \
	X(_ZdlPvm)                             \
	X(_ZdaPvm)                             \
	X(_ZdlPvRKSt9nothrow_t)                \
	X(_ZdaPvRKSt9nothrow_t)                \
	X(_ZdlPvSt11align_val_t)               \
	X(_ZdaPvSt11align_val_t)               \
	X(_ZdlPvmSt11align_val_t)              \
	X(_ZdaPvmSt11align_val_t)              \
	X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
	X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define GET_NEW_HANDLER "_ZSt15get_new_handlerv"

/* At most one is set. */
struct next_operator {
	void *of_runtime;
	void *of_allocator;
};

#define DECLARE_NEXT(name, ...) static struct next_operator next##name;
NEWS(DECLARE_NEXT)
DELETES(DECLARE_NEXT)

static void *library_of(const void *function)
{
	Dl_info info;

	return function && dladdr(function, &info) ? info.dli_fbase : NULL;
}

static void find(struct next_operator *next, const char *name, const void *runtime)
{
	void *function = dlsym(RTLD_NEXT, name);

	if (library_of(function) == runtime)
		next->of_runtime = function;
	else
		next->of_allocator = function;
}

/* Only once, so that a block is deleted by the library that made it. */
__attribute__((constructor)) static void find_operators(void)
{
	static bool done;
	const void *runtime;

	if (done)
		return;
	if (dlsym(RTLD_NEXT, "_Znwm")) {
		runtime = library_of(dlsym(RTLD_NEXT, GET_NEW_HANDLER));
#define FIND(name, ...) find(&next##name, #name, runtime);
		NEWS(FIND)
		DELETES(FIND)
	}
	dlerror(); /* the program must not see a failure of ours */
	done = true;
}

/* Only the caller's C++ runtime can run the new handler and throw. */
static new_function *callers_operator(const char *name, const void *caller)
{
	void *library = NULL, *function = NULL;
	Dl_info info;

	if (dladdr(caller, &info))
		library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (library) {
		function = dlsym(library, name);
		dlclose(library);
	}
	if (!function || library_of(function) == library_of(callers_operator))
		abort();
	return function;
}

INLINE void *new_by_allocator(new_function *function, size_t size, uintptr_t second,
			      uintptr_t third)
{
	uint64_t left = sampler_bytes_left;
	void *block;

	if (!otel_memory_alloc_semaphore)
		return function(size, second, third);
	block = function(size, second, third);
	/* If the count has moved, the allocator went through malloc() after all. */
	if (left == sampler_bytes_left && sampler_is_due(size))
		sampler_report_alloc(block, size);
	return block;
}

static void *new_by_malloc(size_t size, size_t alignment)
{
	void *block = NULL;

	if (alignment <= _Alignof(max_align_t))
		return malloc(size ?: 1);
	return posix_memalign(&block, alignment, size ?: 1) ? NULL : block;
}

#define DEFINE_NEW(name, is_aligned)                                                           \
	EXPORT void *name(size_t size, uintptr_t second, uintptr_t third)                      \
	{                                                                                      \
		if (unlikely(!next##name.of_runtime))                                          \
			find_operators();                                                      \
		if (likely(next##name.of_runtime))                                             \
			return ((new_function *)next##name.of_runtime)(size, second, third);   \
		if (next##name.of_allocator)                                                   \
			return new_by_allocator(next##name.of_allocator, size, second, third); \
		return new_by_malloc(size, is_aligned ? second : 0)                            \
			       ?: callers_operator(#name, __builtin_return_address(0))(        \
					  size, second, third);                                \
	}
NEWS(DEFINE_NEW)

static __attribute__((noinline)) void
delete_otherwise(void *block, uintptr_t second, uintptr_t third, const struct next_operator *next)
{
	delete_function *function;

	find_operators();
	function = next->of_runtime ?: next->of_allocator;
	if (next->of_allocator && sampler_may_know(block))
		sampler_report_free(block);
	if (function)
		function(block, second, third);
	else
		free(block);
}

#define DEFINE_DELETE(name)                                                               \
	EXPORT void name(void *block, uintptr_t second, uintptr_t third)                  \
	{                                                                                 \
		if (likely(next##name.of_runtime))                                        \
			((delete_function *)next##name.of_runtime)(block, second, third); \
		else                                                                      \
			delete_otherwise(block, second, third, &next##name);              \
	}
DELETES(DEFINE_DELETE)
