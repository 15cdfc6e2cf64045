/* The bits of a reference under the generational ZGC. */
#pragma once

#include "bpf/abi/types.h"

/* ZGC clears one of these bits in a reference. */
WALK_INLINE __u64 hotspot_z_remap_bits(__u64 reference)
{
	return ~reference & 0xf000;
}

WALK_INLINE __u64 hotspot_z_address(__u64 reference)
{
	return reference >> 16;
}
