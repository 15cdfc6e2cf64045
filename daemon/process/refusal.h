/* Finds the refused runtime whose frames a stack may lack, so that its client can be told. */
#pragma once

#include "daemon/process/processes.h"

/* Starts as zeros. */
struct refusal_search {
	const struct module *refused;
	const struct module *prepared; /* a file whose runtime is accepted process by process */
	bool has_generated_code;       /* that no runtime has claimed */
};

struct refusal {
	const char *runtime;
	const char *version; /* NULL if unknown */
	bool is_suspected;
	char text[]; /* the program's path, and then what the pointers point to */
};

/* Takes the module of one of the stack's frames, or NULL. */
void refusal_search_add(struct refusal_search *search, const struct processes *processes,
			const struct module *module);

/*
 * Returns NULL if there is none, or else memory to free. `lacks_frames` says that the walk has met
 * such a runtime, if only in frames that it skipped.
 */
struct refusal *refusal_find(const struct refusal_search *search, struct processes *processes,
			     uint32_t pid, uint64_t time_ns, bool lacks_frames);
