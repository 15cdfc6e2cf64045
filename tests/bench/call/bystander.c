/*
 * What a connected client costs a process that nobody traces. That takes turns at the same system
 * calls, on one CPU, while this process has a session and while it has none. The client's program
 * is bound, but not attached. Each figure is the best of many short rounds.
 *
 * It needs a running daemon, and a machine on which no other daemon has a client.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stackd/stackd.h>

#include "bench_call.skel.h"
#include "clock.h"

#define TARGET_PERCENT 2.0
#define PAIRS 40
#define ROUNDS 40
#define REPEATS 25

/* The daemon takes its hook off after it has seen the client go. */
#define SETTLE_USEC 100000

#define BUFFER_SIZE 4096
#define MAPPING_SIZE (16 * BUFFER_SIZE)

static int pipe_ends[2];

static void require(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	perror(what);
	exit(EXIT_FAILURE);
}

/* Six calls. */
static void use_files(void)
{
	static char buffer[BUFFER_SIZE];
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct stat status;

	require(fd >= 0 && fstat(fd, &status) == 0 &&
			read(fd, buffer, sizeof(buffer)) == sizeof(buffer) && close(fd) == 0 &&
			write(pipe_ends[1], buffer, sizeof(buffer)) == sizeof(buffer) &&
			read(pipe_ends[0], buffer, sizeof(buffer)) == sizeof(buffer),
		"files");
}

static void map_and_unmap(bool touch)
{
	volatile char *memory = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	if (touch)
		*memory = 1;
	munmap((void *)memory, MAPPING_SIZE);
}

/* One call in four maps or unmaps. */
static void use_both(void)
{
	use_files();
	map_and_unmap(true);
}

/* The worst case, which no program that does any work comes near. */
static void only_map(void)
{
	map_and_unmap(false);
}

static const struct mix {
	const char *name;
	void (*work)(void);
	bool has_target;
} mixes[] = {
	{"files and pipes", use_files, true},
	{"the same with mmap and munmap", use_both, true},
	{"only mmap and munmap", only_map, false},
};

#define MIXES (sizeof(mixes) / sizeof(*mixes))

/* `best` starts as zeros. */
static void take_turn(double best[MIXES])
{
	for (size_t round = 0; round < ROUNDS * MIXES; round++) {
		double start = now_ns(), each, *least = &best[round % MIXES];

		for (int i = 0; i < REPEATS; i++)
			mixes[round % MIXES].work();
		each = (now_ns() - start) / REPEATS;
		if (!*least || each < *least)
			*least = each;
	}
}

/* Returns whether the target, if there is one, was met. */
static bool report(const struct mix *mix, double alone, double beside)
{
	double percent = 100 * (beside - alone) / alone;

	printf("%-30s %8.0f %8.0f %7.1f%%", mix->name, alone, beside - alone, percent);
	if (mix->has_target)
		printf(" %5.1f%%%s", TARGET_PERCENT, percent > TARGET_PERCENT ? " MISSED" : "");
	putchar('\n');
	return !mix->has_target || percent <= TARGET_PERCENT;
}

struct results {
	double alone[MIXES], beside[MIXES];
};

/* It is a process of its own, since a client has a thread and mappings that change the costs. */
static void be_bystander(struct results *results)
{
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(sched_getcpu(), &cpu);
	require(pipe(pipe_ends) == 0 && sched_setaffinity(0, sizeof(cpu), &cpu) == 0, "bystander");
	for (int turn = 0; raise(SIGSTOP) == 0; turn++)
		take_turn(turn % 2 ? results->beside : results->alone);
	exit(EXIT_FAILURE);
}

static void await_stop(pid_t bystander)
{
	int status;

	require(waitpid(bystander, &status, WUNTRACED) > 0 && WIFSTOPPED(status), "bystander");
}

static void give_turn(pid_t bystander)
{
	usleep(SETTLE_USEC);
	kill(bystander, SIGCONT);
	await_stop(bystander);
}

int main(void)
{
	struct results *results = mmap(NULL, sizeof(*results), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct bench_call_bpf *skeleton = bench_call_bpf__open_and_load();
	pid_t bystander = skeleton && results != MAP_FAILED ? fork() : -1;
	bool met = true;

	require(bystander >= 0, "cannot start");
	if (!bystander)
		be_bystander(results);
	await_stop(bystander);
	for (int pair = 0; pair < PAIRS; pair++) {
		struct stackd *sd;

		give_turn(bystander);
		sd = stackd_connect(NULL);
		require(sd && stackd_bind(sd, skeleton->obj) == 0, "cannot connect");
		give_turn(bystander);
		stackd_close(sd);
	}
	kill(bystander, SIGKILL);
	printf("%-30s alone_ns added_ns slowdown target\n", "system calls");
	for (size_t i = 0; i < MIXES; i++)
		met &= report(&mixes[i], results->alone[i], results->beside[i]);
	bench_call_bpf__destroy(skeleton);
	return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
