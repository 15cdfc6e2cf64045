#include "client/cli/probe/clock.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "client/cli/base/message.h"
#include "client/cli/files/proc.h"

#define MAX_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define MAX_HERTZ 100000 /* the kernel's timer takes no period under 10 µs */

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

/* With a cgroup, the clock runs only while that does. */
static int add_event(struct cpu_clock *clock, int program, int cgroup_fd, int cpu)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = clock->period_ns,
		.exclude_idle = true,
	};
	int *events = reallocarray(clock->events, clock->count + 1, sizeof(*events));
	CLEANUP(closep) int fd = -1;

	if (!events)
		return -ENOMEM;
	clock->events = events;
	fd = (int)syscall(SYS_perf_event_open, &event, cgroup_fd, cpu, -1,
			  PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0));
	/* Not a link, which would take a second descriptor for each CPU. */
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return -errno;
	events[clock->count++] = TAKE_FD(fd);
	return 0;
}

static int add_cpus(struct cpu_clock *clock, int program, int cgroup_fd)
{
	int count = libbpf_num_possible_cpus();

	for (int cpu = 0; cpu < count; cpu++) {
		int r = add_event(clock, program, cgroup_fd, cpu);

		/* ENODEV is a CPU that is offline. */
		if (r < 0 && r != -ENODEV)
			return r;
	}
	return count < 0 ? count : 0;
}

/* A thread's own clock would start at zero, and never tick in one that lives less than a period. */
int cpu_clock_attach(struct cpu_clock *clock, const struct bpf_program *program,
		     const struct target *target)
{
	int fd = bpf_program__fd(program);
	int r = add_cpus(clock, fd, target->cgroup_count == 1 ? target->cgroups->fd : -1);

	/* The kernel's perf_event controller is left out, or belongs to cgroup v1. */
	if (target->mode == SELECT_CGROUP && (r == -ENOENT || r == -EINVAL)) {
		cpu_clock_close(clock);
		r = add_cpus(clock, fd, -1);
	}
	if (r == -EMFILE)
		return fail(r, "too few descriptors for a clock on each CPU; raise the "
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
