/* What profile.bpf.c and record/sampling.c share. */
#pragma once

#include "client/cli/bpf/totals.h"

/*
 * Most samples have a new stack, and adding a key to a hash map is a tenth of their cost. So the
 * samples of the first ids are counted in an array, for the thread name that has had the id first.
 */
#define PROFILE_FIRST_IDS 16384

struct first_total {
	__u64 samples;	      /* 0 while it is free */
	struct total_key key; /* its serial is written last */
};
