/* The NIFs of probe.erl. Tests probe beam_probe(). */
#include <erl_nif.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define TRAP_FLAG 0x100

__attribute__((noinline)) void beam_probe(long number)
{
	__asm__ volatile("" : : "r"(number) : "memory");
}

static ERL_NIF_TERM mark(ErlNifEnv *env, int argc, const ERL_NIF_TERM argv[])
{
	long number = 0;

	enif_get_long(env, argv[0], &number);
	beam_probe(number);
	return enif_make_int(env, argc);
}

static ERL_NIF_TERM mark_later(ErlNifEnv *env, int argc, const ERL_NIF_TERM argv[])
{
	return enif_schedule_nif(env, "resumed", 0, mark, argc, argv);
}

static ERL_NIF_TERM stop(ErlNifEnv *env, int argc, const ERL_NIF_TERM argv[])
{
	(void)argv;
	pthread_kill(pthread_self(), SIGSTOP);
	return enif_make_int(env, argc);
}

static void ignore(int number)
{
	(void)number;
}

/* Switches on or off that each instruction of this thread generates a SIGTRAP. */
static ERL_NIF_TERM toggle_steps(ErlNifEnv *env, int argc, const ERL_NIF_TERM argv[])
{
	sigset_t trap;

	(void)argv;
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_ONSTACK}, NULL);
	pthread_sigmask(SIG_UNBLOCK, &trap, NULL);
#ifdef __x86_64__
	__asm__ volatile("pushf; .cfi_adjust_cfa_offset 8\n"
			 "xorl %0, (%%rsp)\n"
			 "popf; .cfi_adjust_cfa_offset -8"
			 :
			 : "i"(TRAP_FLAG)
			 : "cc", "memory");
#endif
	return enif_make_int(env, argc);
}

static ErlNifFunc functions[] = {
	{"normal", 1, mark, 0},
	{"dirty_cpu", 1, mark, ERL_NIF_DIRTY_JOB_CPU_BOUND},
	{"dirty_io", 1, mark, ERL_NIF_DIRTY_JOB_IO_BOUND},
	{"later", 1, mark_later, 0},
	{"stop", 0, stop, 0},
	{"toggle_steps", 0, toggle_steps, 0},
};

ERL_NIF_INIT(probe, functions, NULL, NULL, NULL, NULL)
