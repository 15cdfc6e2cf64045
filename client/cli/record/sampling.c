#include "client/cli/record/sampling.h"

#include "client/cli/bpf/profile.h"
#include "stackctl_profile.skel.h"

#define DEFAULT_FREQUENCY 99 /* avoids lockstep with timers of 100 Hz */

const struct option_spec sampling_option_specs[] = {
	{"frequency", 'F', "HERTZ", "samples in each second of CPU time (default: 99)",
	 option_count, offsetof(struct sampling, event.frequency)},
	{"event", 'e', "NAME", "sample page-faults, context-switches, cycles or the like",
	 option_event, offsetof(struct sampling, event.kind)},
	{"period", 'c', "N", "take every Nth event (default: each of the kernel's)", option_count,
	 offsetof(struct sampling, event.period)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag,
	 offsetof(struct sampling, no_kernel)},
	{0},
};

void sampling_free(struct sampling *sampling)
{
	sampled_event_close(&sampling->event);
	stackctl_profile_bpf__destroy(sampling->bpf);
}

static int attach(void *context, const struct target *target)
{
	struct sampling *sampling = context;

	return sampled_event_attach(&sampling->event, sampling->bpf->progs.on_tick, target);
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	const struct sampling *sampling = context;

	values[0] = (int64_t)total->samples;
	values[1] = (int64_t)total->samples * sampling->event.period + total->values[0];
}

/* Nothing is reset, so that no count can race with that. */
static void add_first_totals(void *context, struct totals *totals)
{
	static uint64_t added[PROFILE_FIRST_IDS];
	const struct sampling *sampling = context;

	for (size_t id = 0; id < PROFILE_FIRST_IDS; id++) {
		const struct first_total *first = &sampling->bpf->bss->first_totals[id];
		struct total total = {0};

		if (__atomic_load_n(&first->key.serial, __ATOMIC_ACQUIRE))
			total.samples =
				__atomic_load_n(&first->samples, __ATOMIC_RELAXED) - added[id];
		if (total.samples)
			totals_add(totals, &first->key, &total);
		added[id] += total.samples;
	}
}

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct sampling *sampling = context;

	(void)target;
	sampling->bpf = stackctl_profile_bpf__open();
	if (!sampling->bpf)
		return fail_to_open();
	sampling->bpf->rodata->stack_flags =
		record_stack_flags(&sampling->options, !sampling->no_kernel);
	sampling->bpf->rodata->adds_periods = !sampling->event.period;
	sampling->bpf->rodata->is_clock = !sampling->event.kind;
	return sampling->bpf->skeleton;
}

int sampling_make_source(struct sampling *sampling, struct source *out)
{
	const struct sampled_event *event = &sampling->event;
	const struct event_kind *kind = event->kind;
	struct column column = {kind ? kind->column : "cpu", kind ? UNIT_COUNT : UNIT_NANOSECONDS};

	if (sampled_event_check(&sampling->event, DEFAULT_FREQUENCY) < 0)
		return -EINVAL;
	sampling->measure = (struct measure){
		.title = kind ? kind->title : "CPU time",
		.columns = {{"samples", UNIT_COUNT}, column},
		.main_column = kind != NULL,
		.period_type = column,
		.period = event->period,
	};
	if (kind)
		snprintf(sampling->activity, sizeof(sampling->activity), "sampling %s", kind->name);
	else
		snprintf(sampling->activity, sizeof(sampling->activity), "sampling at %u Hz",
			 event->frequency);
	*out = (struct source){
		.activity = sampling->activity,
		.noun = "sample",
		.if_empty = {"used too little CPU time for a sample",
			     "raise --frequency, or see where it waits with stackctl dump"},
		.measure = &sampling->measure,
		.context = sampling,
		.open = open_object,
		.attach = attach,
		.max_delay_ns = event->frequency ? 0 : BRAKE_IN_KERNEL_NS,
		.convert = convert,
		.totals.drain = add_first_totals,
	};
	if (kind)
		out->if_empty = (struct if_empty){"had no such event that was sampled",
						  "record for longer, or with --period 1"};
	return 0;
}
