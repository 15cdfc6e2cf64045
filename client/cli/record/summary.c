#include "client/cli/record/summary.h"

#include <inttypes.h>

struct cause {
	const char *name;
	uint64_t count;
};

static size_t index_of(unsigned int code)
{
	return code < SUMMARY_CODES ? code : SUMMARY_CODES - 1;
}

int summary_add_stack(struct summary *summary, const struct stackd_stack *stack, uint64_t identity)
{
	int64_t count = distinct_add(&summary->identities, identity);

	if (count < 0)
		return (int)count;
	summary->stacks += count;
	if (stack->end != STACKD_END_COMPLETE)
		summary->ends[index_of(stack->end)] += count;
	return 0;
}

void summary_add_loss(struct summary *summary, const struct stackd_loss *loss)
{
	bool of_stacks = loss->kind == STACKD_LOST_STACKS;

	(of_stacks ? summary->lost_stacks : summary->lost_events)[index_of(loss->cause)] +=
		loss->count;
	if (of_stacks)
		summary->stacks += loss->count;
}

static void write_count(FILE *out, uint64_t count, const char *noun)
{
	fprintf(out, "%" PRIu64 " %s%s", count, noun, plural(count));
}

static uint64_t sum_causes(const struct cause *causes, size_t count)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += causes[i].count;
	return total;
}

/* Writes "3 calls failed (2 busy, 1 ring_full)". `noun` may be NULL. */
static void write_causes(FILE *out, const char *noun, const char *what, const struct cause *causes,
			 size_t count)
{
	const char *separator = " (";
	uint64_t total = sum_causes(causes, count);

	if (noun)
		write_count(out, total, noun);
	else
		fprintf(out, "%" PRIu64, total);
	fprintf(out, " %s", what);
	for (size_t i = 0; i < count; i++) {
		if (causes[i].count) {
			fprintf(out, "%s%" PRIu64 " %s", separator, causes[i].count,
				causes[i].name);
			separator = ", ";
		}
	}
	fputs(total ? ")" : "", out);
}

static void name_losses(struct cause *causes, const uint64_t *by_cause)
{
	for (size_t i = 0; i < SUMMARY_CODES; i++)
		causes[i] = (struct cause){stackd_loss_cause_name(i), by_cause[i]};
}

/* Rounding never makes it look as if nothing was lost, or all. */
static void write_share(FILE *out, uint64_t lost, uint64_t kept)
{
	double percent = 100 * (double)lost / ((double)lost + (double)kept);

	if (percent < 0.01)
		fputs("<0.01% lost; ", out);
	else
		fprintf(out, "%.2f%% lost; ", kept && percent > 99.99 ? 99.99 : percent);
}

static void write_samples(FILE *out, const struct summary *summary, const char *noun)
{
	struct cause causes[] = {
		[SUMMARY_CODES] = {"call_failed", summary->failed},
		{"stack_lost", summary->with_lost_stack},
		{"unresolved", summary->unresolved},
		{"table_full", summary->without_room},
		{"not_written", summary->unwritten},
	};
	uint64_t lost;

	name_losses(causes, summary->lost_events);
	lost = sum_causes(causes, ARRAY_SIZE(causes));
	if (lost)
		write_share(out, lost, summary->samples);
	write_count(out, summary->samples, noun);
	fputs(", ", out);
	write_causes(out, NULL, "lost", causes, ARRAY_SIZE(causes));
}

static void write_lost_stacks(FILE *out, const uint64_t *by_cause)
{
	struct cause causes[SUMMARY_CODES];

	name_losses(causes, by_cause);
	write_causes(out, NULL, "lost", causes, SUMMARY_CODES);
}

static void write_ends(FILE *out, const uint64_t *by_end)
{
	struct cause causes[SUMMARY_CODES];

	for (size_t i = 0; i < SUMMARY_CODES; i++)
		causes[i] = (struct cause){stackd_end_name(i), by_end[i]};
	write_causes(out, NULL, "incomplete", causes, SUMMARY_CODES);
}

static void write_failed_calls(FILE *out, const struct stackd_counters *counters)
{
	const struct cause causes[] = {
		{"no_stack", counters->no_stack},
		{"bad_flags", counters->bad_flags},
		{"not_connected", counters->not_connected},
		{"bad_version", counters->bad_version},
		{"busy", counters->busy},
		{"snapshot_budget", counters->snapshot_budget},
		{"ring_full", counters->ring_full},
		{"max_stacks", counters->max_stacks},
	};

	write_causes(out, "call", "failed", causes, ARRAY_SIZE(causes));
}

void summary_write(const struct summary *summary, const char *noun, FILE *out)
{
	fputs("stackctl: ", out);
	write_samples(out, summary, noun);
	fputs("; ", out);
	write_count(out, summary->stacks, "stack");
	fputs(", ", out);
	write_ends(out, summary->ends);
	fputs(", ", out);
	write_lost_stacks(out, summary->lost_stacks);
	fputs("; ", out);
	write_failed_calls(out, &summary->counters);
	if (summary->unfollowed)
		fprintf(out, "; %" PRIu64 " of the target's processes not followed (too many)",
			summary->unfollowed);
	fputc('\n', out);
}
