#include "client/cli/probe/clock.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "client/cli/base/message.h"
#include "client/cli/files/proc.h"

#define MAX_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define MAX_HERTZ 100000 /* the kernel's timer takes no period under 10 µs */
#define THREAD_ROUNDS 4

int cpu_clock_set_frequency(struct cpu_clock *clock, uint32_t hertz)
{
	uint64_t limit;

	if (hertz > MAX_HERTZ)
		return fail(-EINVAL, "--frequency takes at most %d", MAX_HERTZ);
	if (read_number(MAX_RATE_PATH, &limit) == 0 && hertz > limit)
		return fail(-EINVAL,
			    "the kernel allows %u samples a second; lower --frequency, or raise %s",
			    (uint32_t)limit, MAX_RATE_PATH);
	clock->period_ns = NS_PER_SEC / hertz;
	return 0;
}

/* `owner`, `cpu` and `flags` are as for perf_event_open(). */
static int add_event(struct cpu_clock *clock, int program, struct perf_event_attr event, int owner,
		     int cpu, unsigned long flags)
{
	int *events = reallocarray(clock->events, clock->count + 1, sizeof(*events));
	CLEANUP(closep) int fd = -1;

	if (!events)
		return -ENOMEM;
	clock->events = events;
	event.size = sizeof(event);
	event.type = PERF_TYPE_SOFTWARE;
	event.config = PERF_COUNT_SW_CPU_CLOCK;
	event.sample_period = clock->period_ns;
	fd = (int)syscall(SYS_perf_event_open, &event, owner, cpu, -1,
			  flags | PERF_FLAG_FD_CLOEXEC);
	/* Not a link, which would take a second descriptor for each thread. */
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return -errno;
	events[clock->count++] = TAKE_FD(fd);
	return 0;
}

static int add_cpus(struct cpu_clock *clock, int program, int cgroup_fd)
{
	int count = libbpf_num_possible_cpus();

	for (int cpu = 0; cpu < count; cpu++) {
		int r = add_event(clock, program, (struct perf_event_attr){0}, cgroup_fd, cpu,
				  cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);

		/* ENODEV is a CPU that is offline. */
		if (r < 0 && r != -ENODEV)
			return r;
	}
	return count < 0 ? count : 0;
}

static int add_cgroup(struct cpu_clock *clock, int program, int cgroup_fd)
{
	int r = add_cpus(clock, program, cgroup_fd);

	/* The kernel's perf_event controller is left out, or belongs to cgroup v1. */
	if (r != -ENOENT && r != -EINVAL)
		return r;
	cpu_clock_close(clock);
	return add_cpus(clock, program, -1);
}

static int add_listed_threads(struct cpu_clock *clock, int program, const struct pid_list *threads)
{
	struct perf_event_attr event = {.inherit = true, .inherit_thread = true};

	for (size_t i = 0; i < threads->count; i++) {
		int r = add_event(clock, program, event, threads->pids[i], -1, 0);

		if (r < 0 && r != -ESRCH)
			return r;
	}
	return 0;
}

/*
 * A thread that starts meanwhile may have inherited an event or not, and there is no telling which.
 * So this starts again, rather than miss it or count it twice.
 */
static int add_threads(struct cpu_clock *clock, int program, const char *proc)
{
	for (int round = 0; round < THREAD_ROUNDS; round++) {
		CLEANUP(pid_list_free) struct pid_list before = {0};
		CLEANUP(pid_list_free) struct pid_list after = {0};
		int r;

		cpu_clock_close(clock);
		r = pid_list_threads(&before, proc) ?: add_listed_threads(clock, program, &before);
		if (r < 0 || pid_list_threads(&after, proc) < 0 || pid_list_covers(&before, &after))
			return r;
	}
	say("the process keeps starting threads, so the newest few may be missed");
	return 0;
}

int cpu_clock_attach(struct cpu_clock *clock, const struct bpf_program *program,
		     const struct target *target)
{
	int fd = bpf_program__fd(program);
	int r;

	if (target->mode == SELECT_COMMAND)
		r = add_event(clock, fd, (struct perf_event_attr){.inherit = true}, target->pid, -1,
			      0);
	else if (target->mode == SELECT_PID)
		r = add_threads(clock, fd, target->files.proc);
	else if (target->mode == SELECT_CGROUP)
		r = add_cgroup(clock, fd, target->cgroup_fd);
	else
		r = add_cpus(clock, fd, -1);
	if (r == -EMFILE)
		return fail(r, "too few descriptors for a clock on each thread or CPU; raise the "
			       "hard limit with ulimit -n");
	if (r == -EACCES || r == -EPERM)
		return fail(r, "the kernel does not permit perf events; run as root, and see "
			       "stackctl doctor");
	return r < 0 ? fail(r, "can't start the CPU clock: %s", strerror(-r)) : 0;
}

void cpu_clock_close(struct cpu_clock *clock)
{
	while (clock->count)
		close(clock->events[--clock->count]);
	free(TAKE_PTR(clock->events));
}
