/*
 * Tells the BPF programs about an indexed process's mappings.
 *
 * An entry holds for one epoch (see bpf/tracer/hooks.h). The epoch changes after perf's record of
 * the new mapping is written. So reading the epoch first and the records second gives a list that
 * has everything up to that epoch.
 */
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/base/log.h"
#include "daemon/process/image.h"

/* Spans of libraries that were unloaded pile up, until a look at /proc clears them out. */
#define SPANS_BETWEEN_SCANS 64

/*
 * Publishing takes time and room in the table pool for each listed span. So a long list must make
 * up for it with a pause, once it has used up its allowance. The daemon walks its stacks meanwhile.
 */
#define SHORT_LIST 128
#define PAUSE_NS_PER_SPAN 4000
#define ALLOWANCE_NS (50 * NS_PER_MS)

_Static_assert(PAUSE_NS_PER_SPAN *SPACE_MAX_LISTED < NS_PER_SEC / 2,
	       "a list is replaced before the pool reuses the room of an evicted table");

#define MAX_MAPPINGS ((size_t)1 << MAPPINGS_MAX_BITS)
#define MAX_MAPPING_SIZE ((uint64_t)UINT32_MAX * WALK_PAGE_SIZE)

void image_republish(struct image *image)
{
	if (!image_is_listed(image, IMAGES_INDEXED) || image_is_listed(image, IMAGES_RESTING))
		return;
	image_list_add(image, IMAGES_DIRTY);
	timer_start(&image->processes->publisher, 0);
}

void image_changed(struct image *image)
{
	image->jit.owner = JIT_OWNER_UNKNOWN;
	image_republish(image);
}

void image_index(struct image *image)
{
	image_list_add(image, IMAGES_INDEXED);
	image_republish(image);
}

static uint8_t table_bit(const struct object *object)
{
	return (uint64_t)(uintptr_t)object * 0x9e3779b97f4a7c15ULL >> 56;
}

bool image_may_use_table(const struct image *image, const struct object *object)
{
	return image->bpf.tables[table_bit(object) / 64] >> table_bit(object) % 64 & 1;
}

void image_withdraw(struct image *image)
{
	const struct processes_context *context = &image->processes->context;

	if (!image->bpf.published)
		return;
	image_stop_lending(image);
	kernel_withdraw_process(context->kernel, image->pid);
	table_pool_release(context->table_pool, image->bpf.entry.mappings);
	image->bpf.published = false;
}

/*
 * A runtime that owns JIT code has two modules: its file and that code. Only the one that names its
 * frames collects them.
 */
static bool collects(const struct module *module)
{
	if (module_is_guest(module))
		return false;
	if (!module->info->jit_code_role || !module->info->supported)
		return true;
	return module_reads_process(module) == (module->process != NULL);
}

/* Past RUNTIMES_PER_PROCESS a runtime is attached, but collects nothing. */
static void attach_runtime(const struct image *image, struct module *module,
			   struct process_entry *entry)
{
	if (!allowed_runtime(image, module)) {
		if (module)
			module_detach(module);
		return;
	}
	if (module_attach(module) < 0 || !collects(module))
		return;
	for (size_t i = 0; i < RUNTIMES_PER_PROCESS; i++) {
		if (!entry->runtimes[i] || entry->runtimes[i] == module->number) {
			entry->runtimes[i] = module->number;
			return;
		}
	}
}

/* A list of mappings in the making. */
struct draft {
	struct mapping *list;
	size_t count, capacity;
	size_t waiting; /* spans whose files are being loaded */
	bool loading;
	struct process_entry *entry;
};

static void add_mapping(struct draft *draft, struct mapping mapping, uint64_t end)
{
	mapping.pages = MIN(end - mapping.start, MAX_MAPPING_SIZE) / WALK_PAGE_SIZE;
	if (draft->count < draft->capacity)
		draft->list[draft->count] = mapping;
	draft->count++;
}

/* Stacks that reach an unlisted span are deferred, which lists it. */
static void add_unlisted(struct draft *draft, const struct space *space, uint64_t start,
			 uint64_t end)
{
	const struct span *span;

	while (start < end && (span = spans_after(&space->now, start)) && span->start < end) {
		struct mapping gap = {.start = MAX(start, span->start), .state = MAPPING_PENDING};

		start = gap.start + MIN(end - gap.start, MAX_MAPPING_SIZE);
		add_mapping(draft, gap, start);
	}
}

static bool needs_loading(const struct region *region)
{
	return !range_is_anonymous(&region->range) && !region->error &&
	       !(region->module && region->module->table_was_loaded);
}

static void add_span(struct image *image, struct draft *draft, const struct span *span)
{
	struct mapping mapping = {.start = span->start, .state = MAPPING_PENDING};
	struct region *region = span->region;
	bool waits = draft->waiting >= image_load_limit(image) && needs_loading(region);
	struct module *module;

	if (!waits)
		mapping.state = region_state(image, region, &mapping.table, &waits);
	draft->waiting += waits && !range_is_anonymous(&region->range);
	draft->loading |= waits;
	draft->entry->flags |= region_may_be_jit_code(region) ? PROCESS_MAY_GENERATE : 0;
	if (waits && region->mapped_ns < image->bpf.indexed_ns)
		image->bpf.indexed_ns = region->mapped_ns;
	module = region_module(image, region);
	attach_runtime(image, module, draft->entry);
	if (mapping.state < MAPPING_TABLE)
		image_list_add(image, IMAGES_FAILING);
	if (module) {
		uint8_t bit = table_bit(module->object);

		mapping.module = module->number;
		mapping.bias = module->bias;
		image->bpf.tables[bit / 64] |= 1ULL << bit % 64;
	}
	add_mapping(draft, mapping, span->end);
}

static void fill_mappings(struct image *image, struct draft *draft)
{
	const struct space *space = &image->maps.space;
	bool has_gaps = space->listed.count < space->now.count;
	uint64_t end = 0;

	image_choose_owner(image);
	if (image->jit.module && module_reads_process(image->jit.module)) {
		attach_runtime(image, image->jit.module, draft->entry);
		if (image->jit.module->inspection &&
		    inspection_is_starting(image->jit.module->inspection)) {
			draft->loading = true;
			image->bpf.indexed_ns = 0;
		}
	}
	FOR_EACH_SPAN(span, &space->listed) {
		if (has_gaps)
			add_unlisted(draft, space, end, span->start);
		add_span(image, draft, span);
		end = span->end;
	}
	if (has_gaps)
		add_unlisted(draft, space, end, spans_end(&space->now));
}

/* `entry` has its flags and runtimes. */
static int store(struct image *image, struct bytes list, struct process_entry entry)
{
	const struct processes_context *context = &image->processes->context;
	uint64_t seed = XXH3_64bits_withSeed(entry.runtimes, sizeof(entry.runtimes),
					     image->processes->cache_seed);
	bool new_list;
	int r;

	entry.cache_key = XXH3_64bits_withSeed(list.data, list.size, seed);
	entry.flags |= config_has_cgroup_rules(context->config) ? PROCESS_NOT_LENT : 0;
	entry.known_ns = image->life.known_ns;
	entry.epoch = image->bpf.next_epoch;
	entry.mappings = image->bpf.entry.mappings;
	entry.mapping_count = list.size / sizeof(struct mapping);
	new_list = !image->bpf.published || entry.cache_key != image->bpf.entry.cache_key;
	if (!new_list && entry.epoch == image->bpf.entry.epoch &&
	    entry.flags == image->bpf.entry.flags)
		return 0;
	r = new_list ? table_pool_share(context->table_pool, list, entry.cache_key, &entry.mappings)
		     : 0;
	if (r < 0)
		return r;
	if (new_list && image->bpf.published)
		image_stop_lending(image);
	r = kernel_publish_process(context->kernel, image->pid, &entry);
	if (new_list && (r < 0 || image->bpf.published))
		table_pool_release(context->table_pool,
				   r < 0 ? entry.mappings : image->bpf.entry.mappings);
	if (r < 0)
		return r;
	image->bpf.entry = entry;
	image->bpf.published = true;
	return 0;
}

static int store_mappings(struct image *image, bool *loading)
{
	const struct space *space = &image->maps.space;
	size_t gaps = MIN(space->now.count - space->listed.count, space->listed.count + 1);
	size_t capacity = MIN(space->listed.count + gaps + SPACE_LONG_GAPS, MAX_MAPPINGS);
	CLEANUP(freep) struct mapping *list = malloc(capacity * sizeof(*list));
	struct process_entry entry = {0};
	struct draft draft = {.list = list, .capacity = capacity, .entry = &entry};

	if (!list)
		return -ENOMEM;
	if (space->now.count > 2 * image->scan.span_count + SPANS_BETWEEN_SCANS)
		image_rescan(image);
	entry.flags = image->scan.result == SCAN_CURRENT ? PROCESS_SETTLED : 0;
	fill_mappings(image, &draft);
	*loading = draft.loading;
	if (draft.count > capacity)
		return -E2BIG;
	return store(image, (struct bytes){(const uint8_t *)list, draft.count * sizeof(*list)},
		     entry);
}

/* Returns whether more is to come. */
static bool publish(struct image *image)
{
	bool loading = false;
	int r = image_prepare(image);

	image->bpf.indexed_ns = now_ns();
	if (r == -EPERM)
		r = store(image, (struct bytes){0},
			  (struct process_entry){.flags = PROCESS_EXCLUDED});
	else if (r == 0 && image->maps.complete)
		r = store_mappings(image, &loading);
	else if (r == 0)
		image_list_add(image, IMAGES_FAILING);
	if (r < 0)
		image_withdraw(image); /* its entry may point to an evicted table */
	if (r == -EINPROGRESS)
		image->bpf.indexed_ns = 0;
	else if (r < 0)
		log_warning(r, "cannot index process %u, so the daemon walks all its stacks",
			    image->pid);
	return loading || r == -EINPROGRESS;
}

static bool must_rest(const struct image *image, uint64_t now)
{
	return image->bpf.paid_ns > now + ALLOWANCE_NS;
}

static void publish_or_rest(struct image *image, uint64_t now)
{
	size_t count = image->maps.space.listed.count;

	if (must_rest(image, now)) {
		image_list_add(image, IMAGES_RESTING);
		return;
	}
	if (count > SHORT_LIST)
		image->bpf.paid_ns = MAX(image->bpf.paid_ns, now) + count * PAUSE_NS_PER_SPAN;
	if (publish(image))
		image_list_add(image, IMAGES_LOADING);
	else
		image_list_remove(image, IMAGES_LOADING);
}

void publish_resume(struct timer *timer)
{
	struct processes *processes = CONTAINER_OF(timer, struct processes, resumer);
	uint64_t now = now_ns();

	FOR_EACH_IMAGE(image, processes, IMAGES_RESTING) {
		if (must_rest(image, now))
			continue;
		image_list_remove(image, IMAGES_RESTING);
		image_republish(image);
	}
	if (processes->lists[IMAGES_DIRTY] || processes->lists[IMAGES_PUBLISHING])
		timer_start(&processes->publisher, 0);
	else if (processes->lists[IMAGES_RESTING])
		timer_start(timer, 1);
}

void publish_dirty(struct timer *timer)
{
	struct processes *processes = CONTAINER_OF(timer, struct processes, publisher);
	const struct kernel *kernel = processes->context.kernel;
	uint64_t now, until_ns;

	FOR_EACH_IMAGE(image, processes, IMAGES_DIRTY) {
		image->bpf.next_epoch = __atomic_load_n(&kernel_activity(kernel, image->pid)->epoch,
							__ATOMIC_ACQUIRE);
		image_list_remove(image, IMAGES_DIRTY);
		image_list_add(image, IMAGES_PUBLISHING);
	}
	/* An image that changes here is dirty again, and gets its new epoch in the next round. */
	processes_catch_up(processes, now_ns());
	now = now_ns();
	for (until_ns = now + TURN_NS; processes->lists[IMAGES_PUBLISHING] && now < until_ns;
	     now = now_ns()) {
		struct image *image = processes->lists[IMAGES_PUBLISHING];

		image_list_remove(image, IMAGES_PUBLISHING);
		publish_or_rest(image, now);
	}
	if (processes->lists[IMAGES_PUBLISHING] || processes->lists[IMAGES_RESTING])
		timer_start(&processes->resumer, 0);
	processes->context.progressed(processes->context.ctx);
}
