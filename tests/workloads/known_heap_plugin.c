/* A library with otel_memory probes of its own. Each report stands for ten blocks of 100 bytes. */
#include <stdlib.h>
#include <sys/sdt.h>

#include "workload.h"

FRAME void plugin_allocate(long count)
{
	for (long i = 0; i < count; i++) {
		size_t size = 100, weight = 10 * size;
		char *block = (char *)plugin_allocate + i;

		STAP_PROBE3(otel_memory, alloc, block, size, weight);
		if (i % 2)
			STAP_PROBE1(otel_memory, free, block);
	}
}
