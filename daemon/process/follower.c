#include "daemon/process/follower.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/process/perf_ring.h"

/* A process's life takes about a kilobyte. Machines with many CPUs spread it more thinly. */
#define RING_SIZE (512 * KIB)
#define SMALL_RING_SIZE (128 * KIB)
#define MANY_CPUS 16

/* After a drain of fewer records than this, the next ones may gather for a while. */
#define FEW_RECORDS 16
#define REST_MS 5
#define EAGER_NS NS_PER_SEC

struct cpu {
	struct perf_ring ring;
	sd_event_source *source;
	uint64_t next_ns;
	uint64_t last_ns;
	bool overflowed;
};

struct follower {
	struct follower_handlers handlers;
	struct cpu *cpus;
	size_t cpu_count;
	char online[256]; /* the kernel's list of CPUs when the rings were opened */
	uint64_t caught_up_ns;
	uint64_t eager_until_ns;
	sd_event *event;
	struct timer rest;
};

/* The records that we use, as <linux/perf_event.h> describes them. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid, parent_tid;
	} task;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t address, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PERF_RING_MAX_RECORD / 2];
	} mmap;
	struct {
		struct perf_event_header header;
		uint64_t address;
		uint32_t size;
		uint16_t type, flags;
		char name[PERF_RING_MAX_RECORD / 2];
	} symbol;
	char bytes[PERF_RING_MAX_RECORD];
};

DEFINE_CLEANUP(struct follower *, follower_free)

static void dispatch_mapping(const struct follower_handlers *to, const union record *record,
			     uint64_t time)
{
	struct code_range range = {
		.start = record->mmap.address,
		.end = record->mmap.address + record->mmap.size,
		.offset = record->mmap.offset,
		.device = makedev(record->mmap.major, record->mmap.minor),
		.inode = record->mmap.inode,
		.generation = record->mmap.generation,
		.path = record->mmap.path,
	};

	if (record->mmap.pid)
		to->mapped(to->ctx, record->mmap.pid, &range, time);
}

static void dispatch(const struct follower_handlers *to, const union record *record, uint64_t time)
{
	switch (record->header.type) {
	case PERF_RECORD_FORK:
		if (record->task.pid && record->task.pid == record->task.tid)
			to->forked(to->ctx, record->task.pid, record->task.parent_pid, time);
		break;
	case PERF_RECORD_EXIT:
		if (record->task.pid && record->task.pid == record->task.tid)
			to->leader_exited(to->ctx, record->task.pid, time);
		break;
	case PERF_RECORD_COMM:
		if (record->comm.pid && (record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
			to->executed(to->ctx, record->comm.pid, time);
		break;
	case PERF_RECORD_MMAP2:
		dispatch_mapping(to, record, time);
		break;
	case PERF_RECORD_KSYMBOL:
		to->kernel_symbol(
			to->ctx, record->symbol.address, record->symbol.size, record->symbol.name,
			record->symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER, time);
		break;
	default:
		break;
	}
}

static struct cpu *earliest_cpu(const struct follower *follower)
{
	struct cpu *earliest = follower->cpus;

	for (size_t i = 1; i < follower->cpu_count; i++) {
		if (follower->cpus[i].next_ns < earliest->next_ns)
			earliest = &follower->cpus[i];
	}
	return earliest;
}

/*
 * Records from after the drain began stay in their rings. One of them could be the effect of a
 * record that was written to another ring just after we looked there. Returns how many it read.
 */
static size_t drain(struct follower *follower)
{
	uint64_t now = now_ns(), lost_after = UINT64_MAX;
	union record record;
	size_t count = 0;
	struct cpu *cpu;

	for (size_t i = 0; i < follower->cpu_count; i++) {
		cpu = &follower->cpus[i];
		cpu->overflowed = !perf_ring_refresh(&cpu->ring);
		cpu->next_ns = perf_ring_next_time(&cpu->ring);
	}
	while (follower->cpu_count && (cpu = earliest_cpu(follower))->next_ns <= now) {
		perf_ring_pop(&cpu->ring, &record);
		count++;
		if (record.header.type == PERF_RECORD_LOST && cpu->last_ns < lost_after)
			lost_after = cpu->last_ns;
		cpu->last_ns = cpu->next_ns;
		dispatch(&follower->handlers, &record, cpu->last_ns);
		cpu->next_ns = perf_ring_next_time(&cpu->ring);
	}
	for (size_t i = 0; i < follower->cpu_count; i++) {
		if (follower->cpus[i].overflowed && follower->cpus[i].last_ns < lost_after)
			lost_after = follower->cpus[i].last_ns;
	}
	follower->caught_up_ns = now;
	if (lost_after != UINT64_MAX)
		follower->handlers.lost(follower->handlers.ctx, lost_after);
	return count;
}

void follower_catch_up(struct follower *follower, uint64_t time_ns)
{
	if (time_ns > follower->caught_up_ns)
		drain(follower);
}

static int on_records(sd_event_source *source, int fd __attribute__((unused)),
		      uint32_t events __attribute__((unused)), void *userdata)
{
	struct follower *follower = userdata;

	if (drain(follower) < FEW_RECORDS && follower->caught_up_ns > follower->eager_until_ns) {
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
		timer_start(&follower->rest, REST_MS);
	}
	return 0;
}

static void rested(struct timer *timer)
{
	struct follower *follower = CONTAINER_OF(timer, struct follower, rest);

	for (size_t i = 0; i < follower->cpu_count; i++)
		sd_event_source_set_enabled(follower->cpus[i].source, SD_EVENT_ON);
}

void follower_hurry(struct follower *follower)
{
	follower->eager_until_ns = now_ns() + EAGER_NS;
}

static void read_online_cpus(char *list, size_t size)
{
	CLEANUP(closep) int fd = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, list, size - 1);

	list[length > 0 ? length : 0] = '\0';
}

static void close_rings(struct follower *follower)
{
	while (follower->cpu_count) {
		struct cpu *cpu = &follower->cpus[--follower->cpu_count];

		sd_event_source_disable_unref(cpu->source);
		perf_ring_close(&cpu->ring);
	}
	free(TAKE_PTR(follower->cpus));
}

static int open_rings(struct follower *follower)
{
	int possible = get_nprocs_conf();

	read_online_cpus(follower->online, sizeof(follower->online));
	follower->cpus = calloc(possible, sizeof(*follower->cpus));
	if (!follower->cpus)
		return -ENOMEM;
	for (int number = 0; number < possible; number++) {
		struct cpu *cpu = &follower->cpus[follower->cpu_count];
		int r = perf_ring_open(&cpu->ring, number,
				       possible > MANY_CPUS ? SMALL_RING_SIZE : RING_SIZE);

		if (r == -ENODEV)
			continue;
		if (r < 0)
			return r;
		cpu->last_ns = now_ns();
		follower->cpu_count++;
		r = sd_event_add_io(follower->event, &cpu->source, cpu->ring.fd, EPOLLIN,
				    on_records, follower);
		if (r < 0)
			return r;
	}
	return 0;
}

void follower_check_cpus(struct follower *follower)
{
	uint64_t since = follower->caught_up_ns;
	char online[sizeof(follower->online)];
	int r;

	read_online_cpus(online, sizeof(online));
	if (strcmp(online, follower->online) == 0)
		return;
	drain(follower);
	close_rings(follower);
	r = open_rings(follower);
	if (r < 0) {
		log_warning(r, "cannot follow processes on the CPUs that are online now");
		follower->online[0] = '\0'; /* so the next check tries again */
	}
	follower->handlers.lost(follower->handlers.ctx, since);
}

int follower_new(sd_event *event, const struct follower_handlers *handlers, struct follower **out)
{
	CLEANUP(follower_freep) struct follower *follower = calloc(1, sizeof(*follower));
	int r;

	if (!follower)
		return -ENOMEM;
	follower->handlers = *handlers;
	follower->event = event;
	r = open_rings(follower);
	if (r >= 0)
		r = timer_init(&follower->rest, event, rested);
	if (r < 0)
		return r;
	*out = TAKE_PTR(follower);
	return 0;
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	timer_release(&follower->rest);
	close_rings(follower);
	free(follower);
}
