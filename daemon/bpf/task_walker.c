#include "daemon/bpf/task_walker.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "daemon/bpf/redirect.h"

/* How long a thread may keep giving an error that passes. */
#define PATIENCE_NS (10 * NS_PER_SEC)
/* How long a process may hold the lock of its mappings, before it goes without user frames. */
#define LOCK_PATIENCE_NS NS_PER_SEC
#define PAUSE_US 100

#define SAMPLE_PERIOD_NS 100000
/* Without samples, a thread that wakes often is tried this many times. */
#define STALE_TRIES 4

struct task_walker {
	struct tracer_bpf *object;
	volatile struct own_call *call;
	bool takes_samples;
	uint32_t locked_pid; /* whose lock has been held for too long */
};

/* One thread's turn. */
struct attempt {
	uint32_t pid, tid;
	int sampler; /* a perf event, once the thread has been seen to run */
	uint32_t stale_count;
	uint64_t started_ns;
};

void task_walker_free(struct task_walker *walker)
{
	if (walker)
		tracer_bpf__destroy(walker->object);
	free(walker);
}

DEFINE_CLEANUP(struct task_walker *, task_walker_free)

int task_walker_new(const struct kernel *kernel, struct task_walker **out)
{
	CLEANUP(task_walker_freep) struct task_walker *walker = calloc(1, sizeof(*walker));
	int r = walker ? loader_open(kernel, &walker->object) : -ENOMEM;

	if (r < 0)
		return r;
	bpf_program__set_autoload(walker->object->progs.sample_thread, true);
	bpf_map__set_autocreate(walker->object->maps.sample_entry, true);
	walker->object->rodata->makes_own_calls = true;
	r = redirect_load(walker->object);
	if (r < 0)
		return r;
	walker->call = &walker->object->bss->own_call;
	*out = TAKE_PTR(walker);
	return 0;
}

int task_walker_begin(struct task_walker *walker, const struct task_query *query)
{
	walker->call->token = query->token;
	walker->call->flags = query->flags;
	walker->takes_samples = query->sample_entry >= 0;
	walker->locked_pid = 0;
	walker->object->bss->mirror_state.is_under_way = false;
	if (!walker->takes_samples)
		return 0;
	return bpf_map_update_elem(bpf_map__fd(walker->object->maps.sample_entry), &(uint32_t){0},
				   &query->sample_entry, BPF_ANY);
}

static int open_iterator(const struct task_walker *walker, uint32_t tid)
{
	union bpf_iter_link_info task = {.task.tid = tid};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &task,
		    .iter_info_len = sizeof(task));
	CLEANUP(closep)
	int link = bpf_link_create(bpf_program__fd(walker->object->progs.native_task_entry), 0,
				   BPF_TRACE_ITER, &options);

	return link < 0 ? link : bpf_iter_create(link);
}

static int open_sampler(struct task_walker *walker, uint32_t tid)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = SAMPLE_PERIOD_NS,
	};
	CLEANUP(closep)
	int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	walker->call->sample = SAMPLE_WANTED;
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF,
			    bpf_program__fd(walker->object->progs.sample_thread)) < 0)
		return -errno;
	return TAKE_FD(fd);
}

/* Whether the daemon is behind, or the CPU's call slots are taken. */
static bool is_congestion(int result)
{
	return result == -EAGAIN || result == -ENOMEM || result == -EBUSY;
}

/* Returns what a sample has given, or -ESTALE if none has come yet. */
static int try_sample(struct task_walker *walker, struct attempt *attempt)
{
	int result;

	if (attempt->sampler < 0)
		attempt->sampler = open_sampler(walker, attempt->tid);
	if (attempt->sampler < 0)
		return attempt->sampler == -ESRCH ? -ESTALE : attempt->sampler;
	if (__atomic_load_n(&walker->call->sample, __ATOMIC_ACQUIRE) != SAMPLE_TAKEN)
		return -ESTALE;
	result = walker->call->sample_result;
	walker->call->thread.record.state = 'R';
	if (is_congestion(result))
		walker->call->sample = SAMPLE_WANTED;
	return result;
}

/* Returns whether the result of a pass calls for another, having waited if that can help. */
static bool needs_another_pass(struct task_walker *walker, struct attempt *attempt, int *result)
{
	uint64_t waited_ns = now_ns() - attempt->started_ns;

	if (*result == -EINPROGRESS)
		return true;
	if (*result == -ESTALE && !walker->takes_samples)
		return ++attempt->stale_count < STALE_TRIES;
	if (*result == -ESTALE)
		*result = try_sample(walker, attempt);
	if (*result == -EDEADLK &&
	    (walker->locked_pid == attempt->pid || waited_ns > LOCK_PATIENCE_NS)) {
		walker->locked_pid = attempt->pid;
		walker->call->skips_memory = true;
		return true;
	}
	if ((*result != -ESTALE && *result != -EDEADLK && !is_congestion(*result)) ||
	    waited_ns > PATIENCE_NS)
		return false;
	usleep(PAUSE_US);
	return true;
}

int task_walker_take(struct task_walker *walker, uint32_t pid, uint32_t tid,
		     struct taken_thread *out)
{
	struct attempt attempt = {pid, tid, .sampler = -1, .started_ns = now_ns()};
	CLEANUP(closep) int iterator = open_iterator(walker, tid);
	int r = iterator, result = 0;
	char byte;

	walker->call->skips_memory = false;
	while (r >= 0) {
		/* The program has the kernel stay at its task, which the reader sees as EAGAIN. */
		r = read(iterator, &byte, sizeof(byte)) < 0 ? -errno : -ESRCH;
		if (r != -EAGAIN)
			break;
		r = walker->call->thread.process == pid ? 0 : -ESRCH;
		result = walker->call->thread.record.stack_id;
		if (r == 0 && !needs_another_pass(walker, &attempt, &result))
			break;
	}
	closep(&attempt.sampler);
	if (r < 0)
		return r;
	*out = walker->object->bss->own_call.thread;
	out->record.stack_id = result;
	return 0;
}
