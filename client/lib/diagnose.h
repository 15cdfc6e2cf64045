/* Says why the kernel will refuse, or has refused, an object's use of stackd. */
#pragma once

#include "client/lib/object.h"

/* False also where it can't be found out, as without privileges. */
bool kernel_refuses_sleepable_tail_calls(void);

/* Fails only if the load is certain to. */
int diagnose_before_load(const struct object *object);

/* Fails unless the object uses stackd and is loaded. */
int diagnose_for_bind(const struct object *object);

/* Sets the last error for two programs that share a map, whose name may be NULL. */
int diagnose_shared_map(const char *map, const char *first, const char *first_kind,
			const char *second, const char *second_kind);
