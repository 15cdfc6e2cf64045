/*
 * A program for the tests to compile and to single-step, with each kind of frame: lazily bound
 * calls, a callback, realigned and variable-sized frames, nested signals on two stacks, vfork(),
 * a new thread, and a call that never returns.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile size_t sink = 3;

static NOINLINE void use(void *memory, size_t size)
{
	memset(memory, 1, size);
	__asm__ volatile("" : : "r"(memory) : "memory");
}

/* An alignment beside a variable size makes gcc find the CFA through a saved register. */
static NOINLINE void realigned(size_t size)
{
	_Alignas(64) char aligned[64];
	char variable[size];

	use(aligned, sizeof(aligned));
	use(variable, size);
}

static int compare(const void *left, const void *right)
{
	realigned(sink);
	return *(const int *)left - *(const int *)right;
}

static void on_signal(int number)
{
	if (number == SIGUSR1)
		raise(SIGUSR2);
	realigned(sink);
	sink++;
}

static NOINLINE void take_signals(void)
{
	static char alternate[1 << 16];
	const stack_t stack = {.ss_sp = alternate, .ss_size = sizeof(alternate)};

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
		  NULL);
	raise(SIGUSR1);
	sink++;
}

static void *thread_main(void *argument)
{
	return argument;
}

static NOINLINE void start_others(void)
{
	pthread_t thread;

	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): its CFI is what we test. */
	if (vfork() == 0)
		_exit(0);
	if (pthread_create(&thread, NULL, thread_main, NULL) == 0)
		pthread_join(thread, NULL);
}

static NOINLINE _Noreturn void finish(void)
{
	char large[100000];

	use(large, sink);
	exit(sink == 6 ? 0 : 1);
}

int main(void)
{
	int numbers[] = {3, 1, 2};

	qsort(numbers, 3, sizeof(*numbers), compare);
	take_signals();
	start_others();
	finish();
}
