#include "client/cli/record/totals.h"

#include <bpf/bpf.h>

#include "client/cli/base/message.h"

/* Processes that were forked from each other share ids, and each has totals of its own. */
#define TOTALS_PER_STACK 2

void totals_prepare(struct bpf_object *object, uint32_t max_stacks)
{
	uint32_t stacks = max_stacks > DEFAULT_MAX_STACKS ? max_stacks : DEFAULT_MAX_STACKS;

	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "totals"),
				 TOTALS_PER_STACK * stacks);
}

void totals_tally(const struct bpf_object *object, struct summary *summary)
{
	struct tally tally;

	if (bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "tally"), &(int){0},
				&tally) < 0)
		return;
	summary->samples = tally.samples;
	summary->without_room = tally.without_room;
}

void totals_pass(const struct totals_reader *reader, const struct total_key *key,
		 const struct total *total)
{
	char comm[sizeof(key->comm) + 1] = "";
	struct sample sample = {.pid = key->pid, .comm = comm};

	reader->convert(reader->context, total, sample.values);
	if (!memcmp(sample.values, (int64_t[MAX_COLUMNS]){0}, sizeof(sample.values)))
		return;
	memcpy(comm, key->comm, sizeof(key->comm));
	sample.stack = stackd_lookup(reader->session, key->stack_id, 0);
	sink_add(reader->sink, &sample);
	stackd_stack_put(sample.stack);
}

int totals_pass_all(const struct totals_reader *reader, const struct bpf_object *object)
{
	int map = bpf_object__find_map_fd_by_name(object, "totals");
	struct total_key key;
	struct total total;
	int r;

	for (r = bpf_map_get_next_key(map, NULL, &key); r == 0;
	     r = bpf_map_get_next_key(map, &key, &key))
		if (bpf_map_lookup_elem(map, &key, &total) == 0)
			totals_pass(reader, &key, &total);
	return r == -ENOENT ? 0 : fail(r, "can't read the totals: %s", strerror(-r));
}
