#include <signal.h>
#include <sys/param.h>
#include <sys/random.h>

#include "daemon/process/image.h"
#include "daemon/process/known_runtimes.h"

/* At most this many images that wait for files are published again each millisecond. */
#define RETRIES_A_MS 32

#define TICKS_BETWEEN_FAILURES 8

DEFINE_CLEANUP(struct processes *, processes_free)

static void publish_loading(struct timer *timer)
{
	struct processes *processes = CONTAINER_OF(timer, struct processes, retry);

	FOR_EACH_IMAGE(image, processes, IMAGES_LOADING)
		image_changed(image);
}

static void runtime_progressed(void *ctx)
{
	const struct processes *processes = ctx;

	processes->context.progressed(processes->context.ctx);
}

int processes_new(const struct processes_context *context, struct processes **out)
{
	CLEANUP(processes_freep) struct processes *processes = calloc(1, sizeof(*processes));
	const struct runtime_context runtimes = {context->event, context->objects,
						 runtime_progressed, processes_retry, processes};
	int r;

	if (!processes)
		return -ENOMEM;
	processes->context = *context;
	processes->modules = (struct modules){.kernel = context->kernel, .context = runtimes};
	if (getrandom(&processes->cache_seed, sizeof(processes->cache_seed), 0) < 0 ||
	    getrandom(processes->modules.secret, sizeof(processes->modules.secret), 0) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(processes->modules.secret); i++)
		processes->modules.secret[i] |= 1; /* see bpf/abi/hash.h */
	r = timer_init_immediate(&processes->publisher, context->event, publish_dirty);
	if (r >= 0)
		r = timer_init(&processes->resumer, context->event, publish_resume);
	if (r >= 0)
		r = timer_init(&processes->retry, context->event, publish_loading);
	if (r < 0)
		return r;
	*out = TAKE_PTR(processes);
	return 0;
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	timer_release(&processes->publisher);
	timer_release(&processes->resumer);
	timer_release(&processes->retry);
	known_runtimes_release(&processes->modules);
	free(processes->watched_files.files);
	free(processes);
}

void processes_configure(struct processes *processes, const struct config *config)
{
	processes->context.config = config;
	FOR_EACH_IMAGE(image, processes, IMAGES_INDEXED) {
		/* It may have moved to another cgroup since. */
		image->scan.result = SCAN_NONE;
		image_changed(image);
	}
}

void processes_stop(struct processes *processes)
{
	sideband_free(TAKE_PTR(processes->sideband));
	while (processes->by_pid)
		images_remove(processes->by_pid);
}

void processes_catch_up(struct processes *processes, uint64_t time_ns)
{
	if (processes->sideband)
		sideband_catch_up(processes->sideband, time_ns);
}

static void forget_older(struct image *image, uint64_t horizon_ns)
{
	while (image && image->life.born_ns >= horizon_ns)
		image = image->life.older;
	if (image)
		image_unref(TAKE_PTR(image->life.older));
}

static void forget_spans(struct image_mappings *maps, uint64_t horizon_ns)
{
	size_t before = regions_bytes();

	space_forget(&maps->space, horizon_ns);
	maps->recorded_bytes -= MIN(maps->recorded_bytes, before - regions_bytes());
}

static void age(struct image *image, uint64_t horizon_ns)
{
	/* Other threads can outlive the first, and their stacks come until the pid is free. */
	if (image->life.exited_ns && !image->life.gone_ns && kill((pid_t)image->pid, 0) < 0 &&
	    errno == ESRCH)
		image->life.gone_ns = now_ns();
	if (image->life.gone_ns && image->life.gone_ns < horizon_ns) {
		images_remove(image);
		return;
	}
	forget_older(image, horizon_ns);
	if (!image->walks)
		forget_spans(&image->maps, horizon_ns);
	if (!image->life.exited_ns && !image->life.older && !image->maps.space.former_count)
		image_list_remove(image, IMAGES_AGEING);
}

void processes_tick(struct processes *processes, uint64_t horizon_ns)
{
	sideband_check_cpus(processes->sideband);
	processes_catch_up(processes, now_ns());
	FOR_EACH_IMAGE(image, processes, IMAGES_AGEING)
		age(image, horizon_ns);
	if (++processes->ticks % TICKS_BETWEEN_FAILURES == 0) {
		FOR_EACH_IMAGE(image, processes, IMAGES_FAILING) {
			image_list_remove(image, IMAGES_FAILING);
			if (!image->maps.complete)
				image->scan.result = SCAN_NONE;
			image_changed(image);
		}
		/* Images that wait for the table pool are not told if it fails to grow. */
		publish_loading(&processes->retry);
	}
}

void processes_retry(void *ctx)
{
	struct processes *processes = ctx;
	size_t ms = processes->list_sizes[IMAGES_LOADING] / RETRIES_A_MS;

	processes->retries++;
	/* With thousands waiting, publishing all after each file would take quadratic time. */
	if (ms)
		timer_start(&processes->retry, ms);
	else
		publish_loading(&processes->retry);
	processes->context.progressed(processes->context.ctx);
}

void processes_evicting(struct processes *processes, const struct object *object)
{
	FOR_EACH_IMAGE(image, processes, IMAGES_INDEXED) {
		if (image_may_use_table(image, object))
			image_republish(image);
	}
}

struct module *processes_module(const struct processes *processes, uint32_t number)
{
	return modules_find(&processes->modules, number);
}

const struct module *processes_runtime(const struct processes *processes, uint32_t pid,
				       size_t index, struct runtime_process *process)
{
	const struct image *image = images_find(processes, pid);
	const struct module *module =
		image && image->bpf.published && !(image->bpf.entry.flags & PROCESS_EXCLUDED)
			? processes_module(processes, image->bpf.entry.runtimes[index])
			: NULL;

	if (!module || !module->info || module_is_refused(module))
		return NULL;
	module = module_owner(module);
	*process = (struct runtime_process){.pid = pid,
					    .started_ns = image->life.started_ns,
					    .view = image->view,
					    .runtime_path = module->path};
	return module;
}

struct image *image_at(struct image *image, uint64_t time_ns)
{
	while (image && image->life.born_ns > time_ns)
		image = image->life.older;
	return image;
}

struct image *processes_begin_walk(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
	struct image *image;

	processes_catch_up(processes, time_ns);
	image = image_at(images_get(processes, pid, time_ns), time_ns);
	if (!image)
		return NULL;
	image_index_lender(image);
	if (image->life.current)
		image_index(image);
	image->walks++;
	return image_ref(image);
}

void image_end_walk(struct image *image)
{
	if (!image)
		return;
	image->walks--;
	image_unref(image);
}

int processes_index(struct processes *processes, uint32_t pid)
{
	uint64_t now = now_ns();
	struct image *image;

	processes_catch_up(processes, now);
	image = images_get(processes, pid, now);
	if (!image)
		return -ENOMEM;
	image_index(image);
	return 0;
}

int processes_watch(struct processes *processes, uint32_t pid, uint32_t session)
{
	int r = processes_index(processes, pid);

	if (r < 0)
		return r;
	images_find(processes, pid)->watchers[session / 64] |= 1ULL << (session % 64);
	sideband_stop_batching(processes->sideband);
	return 0;
}

int processes_watch_file(struct processes *processes, struct watched_file *file)
{
	int r = watched_files_add(&processes->watched_files, file);

	sideband_forbid_batching(processes->sideband, processes->watched_files.count > 0);
	return r;
}

void processes_unwatch(struct processes *processes, uint32_t session)
{
	FOR_EACH_IMAGE(image, processes, IMAGES_INDEXED)
		image->watchers[session / 64] &= ~(1ULL << (session % 64));
	watched_files_remove(&processes->watched_files, session);
	if (processes->sideband)
		sideband_forbid_batching(processes->sideband, processes->watched_files.count > 0);
}

bool processes_is_indexed(const struct processes *processes, uint32_t pid, uint64_t until_ns)
{
	const struct image *image = images_find(processes, pid);

	return !image || image->bpf.indexed_ns > until_ns ||
	       !(image_is_listed(image, IMAGES_DIRTY) ||
		 image_is_listed(image, IMAGES_PUBLISHING) ||
		 image_is_listed(image, IMAGES_RESTING) || image_is_listed(image, IMAGES_LOADING));
}

void processes_list(const struct processes *processes,
		    void (*visit)(void *ctx, const struct process_status *status), void *ctx)
{
	FOR_EACH_IMAGE(image, processes, IMAGES_INDEXED) {
		struct process_status status = {
			.pid = image->pid,
			.executable = image->executable ? image->executable : "",
			.mappings = image->maps.space.now.count,
			.watched = image_is_watched(image),
		};

		visit(ctx, &status);
	}
}

void processes_metrics(const struct processes *processes, metric_fn *visit, void *ctx)
{
	visit(ctx, "processes_followed", HASH_COUNT(processes->by_pid), true);
	visit(ctx, "processes_indexed", processes->list_sizes[IMAGES_INDEXED], true);
	visit(ctx, "mapping_bytes", regions_bytes(), true);
	visit(ctx, "modules", HASH_CNT(by_number, processes->modules.by_number), true);
	visit(ctx, "process_resyncs", processes->resyncs, false);
}
