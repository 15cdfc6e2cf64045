/*
 * When the raw ring is read. At a profiler's rate, waking up with cold caches costs ten times what
 * a stack does. So while all sessions are batched, finished stacks and notes wake nobody, and
 * gather in the ring for up to a second. Snapshots never wait.
 *
 * Some names are read from the process, so a frame that is new has none if the process exits first.
 * Stacks therefore wait for only a small share of the age of the youngest such process.
 */
#include <sys/param.h>

#include "daemon/stacks/stages.h"

#define AGE_DIVISOR 50

/* A timer that runs more often than this costs more than it saves. */
#define MIN_WAIT_MS 10
#define MAX_WAIT_MS 1000

static uint32_t allowed_wait_ms(const struct resolver *resolver)
{
	uint64_t born_ns = MAX(processes_last_inspection_ns(resolver->context.processes),
			       resolver->hurried_ns);

	if (resolver->prompt_sessions || !resolver->batched_sessions)
		return 0;
	return MIN((now_ns() - born_ns) / NS_PER_MS / AGE_DIVISOR, MAX_WAIT_MS);
}

void gather_plan(struct resolver *resolver)
{
	struct control *control = resolver->context.kernel->control;
	uint32_t ms = allowed_wait_ms(resolver);

	resolver_read_soon(resolver);
	/* A call that is under way may yet add a silent record, so one more look follows. */
	if (ms >= MIN_WAIT_MS || control->gathers) {
		timer_stop(&resolver->gather);
		timer_start(&resolver->gather, MAX(ms, MIN_WAIT_MS));
	}
	control->gathers = ms >= MIN_WAIT_MS;
}

void gather_check(struct resolver *resolver)
{
	if (resolver->context.kernel->control->gathers && allowed_wait_ms(resolver) < MIN_WAIT_MS)
		gather_plan(resolver);
}

void gather_hurry(struct resolver *resolver)
{
	resolver->hurried_ns = now_ns();
	gather_check(resolver);
}

/* epoll looks at the ring when it is added, and from then on until it is empty. */
void resolver_read_soon(struct resolver *resolver)
{
	/* It would lose its turn, and for ever to a client that asks again and again. */
	if (sd_event_source_get_pending(resolver->source) > 0)
		return;
	sd_event_source_set_enabled(resolver->source, SD_EVENT_OFF);
	sd_event_source_set_enabled(resolver->source, SD_EVENT_ON);
}

void gather_after_reading(struct resolver *resolver, size_t stacks, bool emptied)
{
	if (resolver->context.kernel->control->gathers ||
	    !pace_count(&resolver->pace, stacks, now_ns()) || !emptied)
		return;
	sd_event_source_set_enabled(resolver->source, SD_EVENT_OFF);
	timer_stop(&resolver->gather);
	timer_start(&resolver->gather, 0); /* it runs within a millisecond */
}
