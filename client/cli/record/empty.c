#include "client/cli/record/empty.h"

#include <inttypes.h>

#include "client/cli/base/message.h"

static size_t count_left_out(const struct target *target)
{
	CLEANUP(pid_list_free) struct pid_list descendants = {0};

	for (size_t i = 0; target_is_closed(target) && i < target->options->pids.count; i++)
		pid_list_descendants(&descendants, target->options->pids.pids[i]);
	return descendants.count;
}

void empty_explain(const struct sink *sink, const struct target *target, struct if_empty texts)
{
	CLEANUP(pid_list_free) struct pid_list processes = {0};
	double seconds = (double)sink->duration_ns / NS_PER_SEC;
	size_t left_out;

	if (sink->has_samples || (sink->summary.samples && !sink->filtered_out))
		return;
	left_out = count_left_out(target);
	if (sink->filtered_out)
		say("none of the %" PRIu64 " stacks had the labels of --label; --labels shows "
		    "those that they have",
		    sink->summary.stacks);
	else if (left_out)
		say("in %.2f s the target %s; --no-children left out its %zu descendant%s", seconds,
		    texts.meaning, left_out, plural(left_out));
	else if (target_has_ended(target, 0))
		say("the target ended after %.2f s, and %s; %s", seconds, texts.meaning,
		    texts.advice);
	else if (target_list_processes(target, &processes) == 0 && !processes.count)
		say("the target has no process that can be seen from this pid namespace");
	else
		say("in %.2f s the target's %zu process%s %s; %s", seconds, processes.count,
		    processes.count == 1 ? "" : "es", texts.meaning, texts.advice);
}
