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

struct next_operator {
	/* At most one is set. */
	void *of_runtime;
	void *of_allocator;
	const char *name;
	bool takes_alignment;
};

#define DECLARE_NEW(symbol, aligned) \
	static struct next_operator next##symbol = {.name = #symbol, .takes_alignment = aligned};
#define DECLARE_DELETE(symbol) static struct next_operator next##symbol = {.name = #symbol};
NEWS(DECLARE_NEW)
DELETES(DECLARE_DELETE)

static bool operators_found;

static void *library_of(const void *function)
{
	Dl_info info;

	return function && dladdr(function, &info) ? info.dli_fbase : NULL;
}

static void find(struct next_operator *next, const void *runtime)
{
	void *function = dlsym(RTLD_NEXT, next->name);

	if (library_of(function) == runtime)
		next->of_runtime = function;
	else
		next->of_allocator = function;
}

/* Only once, so that a block is deleted by the library that made it. */
__attribute__((constructor, noinline)) static void find_operators(void)
{
	uint64_t left = sampler_bytes_left;

	if (operators_found)
		return;
	/* A failed dlsym() allocates its message, which belongs in no profile. */
	sampler_bytes_left = UINT64_MAX;
	if (dlsym(RTLD_NEXT, "_Znwm")) {
		const void *runtime = library_of(dlsym(RTLD_NEXT, GET_NEW_HANDLER));

#define FIND(symbol, ...) find(&next##symbol, runtime);
		NEWS(FIND)
		DELETES(FIND)
	}
	while (dlerror())
		continue;
	sampler_bytes_left = left;
	operators_found = true;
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
	uint64_t left = sampler_bytes_left, draws = sampler_draws;
	void *block;

	if (!otel_memory_alloc_semaphore)
		return function(size, second, third);
	block = function(size, second, third);
	/* If the count has moved, the allocator went through malloc() after all. */
	if (left == sampler_bytes_left && draws == sampler_draws && sampler_is_due(size))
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

/* It is jumped to, so it takes the operator's place among the sampler's own frames. */
static __attribute__((noinline)) void *new_otherwise(size_t size, uintptr_t second, uintptr_t third,
						     const struct next_operator *next,
						     const void *caller)
{
	if (unlikely(!operators_found))
		find_operators();
	if (next->of_allocator)
		return new_by_allocator(next->of_allocator, size, second, third);
	if (next->of_runtime)
		return ((new_function *)next->of_runtime)(size, second, third);
	return new_by_malloc(size, next->takes_alignment ? second : 0)
		       ?: callers_operator(next->name, caller)(size, second, third);
}

static __attribute__((noinline)) void
delete_otherwise(void *block, uintptr_t second, uintptr_t third, const struct next_operator *next)
{
	delete_function *function;

	if (unlikely(!operators_found))
		find_operators();
	function = next->of_runtime ?: next->of_allocator;
	if (next->of_allocator && sampler_may_know(block))
		sampler_report_free(block);
	if (function)
		function(block, second, third);
	else
		free(block);
}

#define DEFINE_NEW(symbol, aligned)                                         \
	EXPORT void *symbol(size_t size, uintptr_t second, uintptr_t third) \
	{                                                                   \
		new_function *function = next##symbol.of_runtime;           \
                                                                            \
		if (likely(function))                                       \
			return function(size, second, third);               \
		return new_otherwise(size, second, third, &next##symbol,    \
				     __builtin_return_address(0));          \
	}
NEWS(DEFINE_NEW)

#define DEFINE_DELETE(symbol)                                                  \
	EXPORT void symbol(void *block, uintptr_t second, uintptr_t third)     \
	{                                                                      \
		delete_function *function = next##symbol.of_runtime;           \
                                                                               \
		if (likely(function))                                          \
			function(block, second, third);                        \
		else                                                           \
			delete_otherwise(block, second, third, &next##symbol); \
	}
DELETES(DEFINE_DELETE)
