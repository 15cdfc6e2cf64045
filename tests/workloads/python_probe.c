/*
 * A C extension, for ctypes, which releases the GIL around each call. Tests probe python_probe().
 */
#include <pthread.h>

#define NOINLINE __attribute__((noinline))

/* Keeps a call from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

NOINLINE void python_probe(long number)
{
	__asm__ volatile("" : : "r"(number));
}

/* The interpreter itself never sees the bad word. */
void python_probe_scribbled(volatile unsigned long *address, unsigned long word)
{
	unsigned long kept = *address;

	*address = word;
	python_probe(-1);
	*address = kept;
}

NOINLINE void python_relay(void (*callback)(long), long number)
{
	callback(number);
	KEEP_FRAME();
}

static void *run_callback(void *callback)
{
	python_relay((void (*)(long))callback, 0);
	KEEP_FRAME();
	return NULL;
}

/* Calls back from a thread that Python did not start. */
void python_relay_in_thread(void (*callback)(long))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run_callback, (void *)callback) == 0)
		pthread_join(thread, NULL);
}

#ifdef TAKE_KEYS
/* Preloaded, this leaves Python a key beyond those that glibc has in the thread's own block. */
__attribute__((constructor)) static void take_keys(void)
{
	pthread_key_t key;

	for (int i = 0; i < 40; i++)
		pthread_key_create(&key, NULL);
}
#endif
