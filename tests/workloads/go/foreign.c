/* The C side of the Go workload. */
#include "foreign.h"
#include "go_foreign.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static volatile int sink;

__attribute__((noinline)) void c_relay(int depth)
{
	goCallback(depth);
	sink++;
}

static void *c_thread(void *argument)
{
	c_relay(0);
	return argument;
}

void c_start_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, NULL);
	pthread_join(thread, NULL);
}

void c_work(void)
{
	for (int i = 0; i < 100000; i++)
		sink += i;
}

/* Makes `garbage` the thread's g for one probe. Go's own variable is the only one in TLS. */
void c_scribble(void *garbage)
{
	void *volatile *g = (void **)__builtin_thread_pointer() + ONLY_TLS_WORD;
	void *real = *g;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	*g = garbage;
	sink = getpgid(0);
	*g = real;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
