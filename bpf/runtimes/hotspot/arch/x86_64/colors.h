/* The bits of a reference under the generational ZGC. */
#pragma once

#include "bpf/abi/types.h"

/* ZGC sets one of these bits in a reference. The address starts right above it. */
WALK_INLINE __u64 hotspot_z_remap_bits(__u64 reference)
{
	return reference & 0xf000;
}

WALK_INLINE __u64 hotspot_z_address(__u64 reference)
{
	__u64 bit = hotspot_z_remap_bits(reference);

	return bit ? reference / bit / 2 : 0;
}
