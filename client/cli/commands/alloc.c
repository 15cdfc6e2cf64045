/* `stackctl alloc`: where memory is allocated, and what of it is still unfreed. */
#include <inttypes.h>

#include "client/alloc/probes.h"
#include "client/cli/bpf/alloc.h"
#include "client/cli/commands/commands.h"
#include "client/cli/heap/heap.h"
#include "client/cli/heap/live.h"
#include "client/cli/record/record.h"
#include "client/cli/record/selection.h"
#include "stackctl_alloc.skel.h"

/* In all files together. The kernel takes 16 bytes for each from the start. */
#define MAX_PROBE_SITES (1 << 17)

static const char help[] =
	"Usage: stackctl alloc [OPTION...] TARGET\n"
	"       stackctl alloc [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"\n"
	"Adds up allocated bytes and objects by stack, from the USDT probes otel_memory:alloc and\n"
	"otel_memory:free. A command gets them by preloading " SAMPLER_LIBRARY ". For a process\n"
	"without them it sets uprobes on the allocator, which slows every call.\n"
	"\n" TOTAL_FORMATS_HELP "\n"
	"Example:\n"
	"  stackctl alloc --live -o leaks.html -- ./server\n";

#define ALLOC_TITLE "Allocated memory"
#define ALLOC_COLUMNS \
	[ALLOC_OBJECTS] = {"alloc_objects", UNIT_COUNT}, [ALLOC_BYTES] = {"alloc_space", UNIT_BYTES}

static const struct measure allocated = {
	.title = ALLOC_TITLE,
	.columns = {ALLOC_COLUMNS},
	.main_column = ALLOC_BYTES,
};

static const struct measure unfreed = {
	.title = "Live memory",
	.columns = {ALLOC_COLUMNS, [LIVE_OBJECTS] = {"inuse_objects", UNIT_COUNT},
		    [LIVE_BYTES] = {"inuse_space", UNIT_BYTES}},
	.column_titles = {[ALLOC_OBJECTS] = ALLOC_TITLE, [ALLOC_BYTES] = ALLOC_TITLE},
	.main_column = LIVE_BYTES,
};

struct alloc {
	struct record_options options;
	bool live;
	uint64_t interval;
	struct heap heap;
	struct live_blocks blocks;
	struct stackctl_alloc_bpf *bpf;
	int64_t live_rest, freed_rest; /* parts of an object that rounding has left over */
};

static const char *option_interval(const char *text, void *field)
{
	static const struct {
		const char *suffix;
		int shift;
	} units[] = {{"", 0},	  {"k", 10}, {"KiB", 10}, {"M", 20},
		     {"MiB", 20}, {"G", 30}, {"GiB", 30}};
	char *suffix;
	uint64_t amount = strtoull(text, &suffix, 10);

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (!strcasecmp(suffix, units[i].suffix) && amount &&
		    amount <= SAMPLER_MAX_INTERVAL >> units[i].shift) {
			*(uint64_t *)field = amount << units[i].shift;
			return NULL;
		}
	}
	return "a size from 1 byte to 1024G, such as 4096, 64k or 2M";
}

static const struct option_spec option_specs[] = {
	{"live", 0, NULL, "show what is still unfreed at the end", option_flag,
	 offsetof(struct alloc, live)},
	{"interval", 'i', "BYTES", "a command's mean distance between samples (default: 512k)",
	 option_interval, offsetof(struct alloc, interval)},
	{0},
};

static void alloc_free(struct alloc *alloc)
{
	heap_free(&alloc->heap);
	live_blocks_free(&alloc->blocks);
	stackctl_alloc_bpf__destroy(alloc->bpf);
}

static int attach(void *context, const struct target *target)
{
	struct alloc *alloc = context;

	alloc->blocks.maps[0] = bpf_map__fd(alloc->bpf->maps.blocks);
	alloc->blocks.outer = bpf_map__fd(alloc->bpf->maps.more_blocks);
	return heap_attach(&alloc->heap, alloc->bpf->obj, target, alloc->live);
}

static int descriptor(void *context)
{
	struct alloc *alloc = context;

	return ring_buffer__epoll_fd(alloc->heap.loads);
}

static void on_ready(void *context)
{
	struct alloc *alloc = context;

	heap_follow_loads(&alloc->heap);
}

static void on_tick(void *context)
{
	struct alloc *alloc = context;

	live_blocks_grow(&alloc->blocks, alloc->bpf->bss->block_count);
}

static int list_blocks(void *context, struct totals *totals)
{
	const struct alloc *alloc = context;

	return live_blocks_list(&alloc->blocks, totals);
}

/* The remainder is carried over, since a stack can be spread over many ids with a sample each. */
static int64_t whole_objects(int64_t parts, int64_t *rest)
{
	int64_t objects = (parts + *rest + OBJECT_PARTS / 2) / OBJECT_PARTS;

	*rest += parts - objects * OBJECT_PARTS;
	return objects;
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	struct alloc *alloc = context;
	int64_t live = total->values[LIVE_OBJECTS], all = total->values[ALLOC_OBJECTS];

	values[LIVE_OBJECTS] = whole_objects(live, &alloc->live_rest);
	/* What is live was allocated, but maybe in a total that has been drained. */
	if (live <= all)
		values[ALLOC_OBJECTS] =
			values[LIVE_OBJECTS] + whole_objects(all - live, &alloc->freed_rest);
	else
		values[ALLOC_OBJECTS] = whole_objects(all, &alloc->freed_rest);
	values[ALLOC_BYTES] = total->values[ALLOC_BYTES];
	values[LIVE_BYTES] = total->values[LIVE_BYTES];
}

static void explain_gaps(void *context, struct sink *sink)
{
	const struct alloc *alloc = context;
	unsigned long long unseen = alloc->bpf->bss->unseen_programs;

	(void)sink;
	if (unseen)
		say("nothing was seen for %llu program%s that had no probes and called no malloc() "
		    "that could be found; a static program needs its symbols for that",
		    unseen, plural(unseen));
	if (alloc->bpf->bss->untracked)
		say("%llu blocks are missing from what is live: the kernel had no room for them",
		    alloc->bpf->bss->untracked);
}

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct alloc *alloc = context;

	alloc->bpf = stackctl_alloc_bpf__open();
	if (!alloc->bpf)
		return fail_to_open();
	alloc->bpf->rodata->stack_flags = record_stack_flags(&alloc->options, false);
	alloc->bpf->rodata->tracks_live = alloc->live;
	bpf_map__set_max_entries(alloc->bpf->maps.usdt_sites, MAX_PROBE_SITES);
	if (alloc->live)
		bpf_map__set_max_entries(alloc->bpf->maps.owners, selection_max_tasks());
	else
		bpf_map__set_max_entries(alloc->bpf->maps.blocks, 1);
	if (heap_prepare(&alloc->heap, alloc->bpf->obj, target) < 0)
		return NULL;
	if (alloc->interval &&
	    child_set_variable(&target->child, SAMPLER_INTERVAL_VARIABLE "=%" PRIu64,
			       alloc->interval) < 0)
		return NULL;
	return alloc->bpf->skeleton;
}

int alloc_main(int argc, char **argv)
{
	CLEANUP(alloc_free) struct alloc alloc = {0};
	const struct option_group own = {option_specs, &alloc};
	struct source source = {
		.activity = "following allocations",
		.noun = "sample",
		.context = &alloc,
		.open = open_object,
		.attach = attach,
		.descriptor = descriptor,
		.on_ready = on_ready,
		.on_tick = on_tick,
		.max_delay_ns = BRAKE_IN_THREAD_NS,
		.convert = convert,
		.finish = explain_gaps,
	};

	record_options_parse(&alloc.options, help, own, false, argc, argv);
	if (record_options_finish(&alloc.options, total_formats) < 0)
		return EXIT_USAGE;
	if (alloc.interval && !alloc.options.target.command)
		return fail(EXIT_USAGE,
			    "--interval needs a command; a running process took its own "
			    "from $" SAMPLER_INTERVAL_VARIABLE " when it started");
	source.totals.list_unfinished = alloc.live ? list_blocks : NULL;
	source.if_empty.meaning = "made no allocation that was sampled";
	source.if_empty.advice = alloc.options.target.command && alloc.interval != 1
					 ? "for a command that allocates little, lower --interval"
					 : "record for longer, while it is busy";
	source.measure = alloc.live ? &unfreed : &allocated;
	return record(&alloc.options, &source);
}
