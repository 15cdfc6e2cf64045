#include "client/cli/probe/sampled_event.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "client/cli/base/message.h"
#include "client/cli/files/proc.h"

#define MAX_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define MAX_HERTZ 100000 /* the kernel's timer takes no period under 10 µs */

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct event_kind kinds[] = {
	{"page-faults", "faults", "page_faults", "Page faults", SOFTWARE(PAGE_FAULTS)},
	{"minor-faults", "", "minor_faults", "Minor page faults", SOFTWARE(PAGE_FAULTS_MIN)},
	{"major-faults", "", "major_faults", "Major page faults", SOFTWARE(PAGE_FAULTS_MAJ)},
	{"context-switches", "cs", "context_switches", "Context switches",
	 SOFTWARE(CONTEXT_SWITCHES)},
	{"cpu-migrations", "migrations", "cpu_migrations", "Migrations", SOFTWARE(CPU_MIGRATIONS)},
	{"cpu-cycles", "cycles", "cycles", "CPU cycles", HARDWARE(CPU_CYCLES)},
	{"instructions", "", "instructions", "Instructions", HARDWARE(INSTRUCTIONS)},
	{"cache-references", "", "cache_references", "Cache references",
	 HARDWARE(CACHE_REFERENCES)},
	{"cache-misses", "", "cache_misses", "Cache misses", HARDWARE(CACHE_MISSES)},
	{"branch-instructions", "branches", "branches", "Branches", HARDWARE(BRANCH_INSTRUCTIONS)},
	{"branch-misses", "", "branch_misses", "Mispredicted branches", HARDWARE(BRANCH_MISSES)},
};

const char *option_event(const char *text, void *field)
{
	static char names[512];
	const struct event_kind **kind = field;

	*kind = NULL;
	strcpy(names, "cpu-clock");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (*text && (streq(text, kinds[i].name) || streq(text, kinds[i].short_name)))
			*kind = &kinds[i];
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s",
			 i + 1 < ARRAY_SIZE(kinds) ? ", " : " or ", kinds[i].name);
	}
	return *kind || streq(text, "cpu-clock") ? NULL : names;
}

int sampled_event_check(struct sampled_event *event, uint32_t default_frequency)
{
	uint64_t limit;

	if (event->period && (event->frequency || !event->kind))
		return fail(-EINVAL, "--period needs --event, and takes the place of --frequency");
	if (event->kind && event->kind->type == PERF_TYPE_SOFTWARE && !event->frequency)
		event->period = event->period ?: 1;
	if (event->period)
		return 0;
	event->frequency = event->frequency ?: default_frequency;
	if (event->frequency > MAX_HERTZ)
		return fail(-EINVAL, "--frequency takes at most %d", MAX_HERTZ);
	if (read_number(MAX_RATE_PATH, &limit) == 0 && event->frequency > limit)
		return fail(-EINVAL,
			    "the kernel allows %u samples a second; lower --frequency, or raise %s",
			    (uint32_t)limit, MAX_RATE_PATH);
	event->period = event->kind ? 0 : NS_PER_SEC / event->frequency;
	return 0;
}

/* With a cgroup, the event counts only while that runs. Some counters refuse `exclude_idle`. */
static int add_event(struct sampled_event *event, int program, int cgroup_fd, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->kind ? event->kind->type : PERF_TYPE_SOFTWARE,
		.config = event->kind ? event->kind->config : PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = event->period ?: event->frequency,
		.freq = !event->period,
		.exclude_idle = !event->kind,
	};
	int *fds = reallocarray(event->fds, event->count + 1, sizeof(*fds));
	CLEANUP(closep) int fd = -1;

	if (!fds)
		return -ENOMEM;
	event->fds = fds;
	fd = (int)syscall(SYS_perf_event_open, &attr, cgroup_fd, cpu, -1,
			  PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0));
	/* Not a link, which would take a second descriptor for each CPU. */
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return -errno;
	fds[event->count++] = TAKE_FD(fd);
	return 0;
}

static int add_cpus(struct sampled_event *event, int program, int cgroup_fd)
{
	int count = libbpf_num_possible_cpus();

	for (int cpu = 0; cpu < count; cpu++) {
		int r = add_event(event, program, cgroup_fd, cpu);

		/* ENODEV is a CPU that is offline. */
		if (r < 0 && r != -ENODEV)
			return r;
	}
	return count < 0 ? count : 0;
}

/* A thread's own clock would start at zero, and never tick in one that lives less than a period. */
int sampled_event_attach(struct sampled_event *event, const struct bpf_program *program,
			 const struct target *target)
{
	int fd = bpf_program__fd(program);
	int r = add_cpus(event, fd, target->cgroup_count == 1 ? target->cgroups->fd : -1);

	/* The kernel's perf_event controller is left out, or belongs to cgroup v1. */
	if (target->mode == SELECT_CGROUP && (r == -ENOENT || r == -EINVAL)) {
		sampled_event_close(event);
		r = add_cpus(event, fd, -1);
	}
	if (r == -EMFILE)
		return fail(r, "too few descriptors for an event on each CPU; raise the "
			       "hard limit with ulimit -n");
	if (r == -EACCES || r == -EPERM)
		return fail(r, "the kernel does not permit perf events; run as root, and see "
			       "stackctl doctor");
	if (event->kind && (r == -ENOENT || r == -EOPNOTSUPP || (r == 0 && !event->count)))
		return fail(
			-ENOENT,
			"this machine can't sample %s, as is usual in a virtual one; cpu-clock, "
			"page-faults and context-switches work everywhere",
			event->kind->name);
	if (r < 0)
		return fail(r, "can't start %s: %s",
			    event->kind ? event->kind->name : "the CPU clock", strerror(-r));
	return 0;
}

void sampled_event_close(struct sampled_event *event)
{
	while (event->count)
		close(event->fds[--event->count]);
	free(TAKE_PTR(event->fds));
}
