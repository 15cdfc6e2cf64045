#include "client/cli/base/refusals.h"

#include "client/cli/base/message.h"

#define MAX_LINES 20

/* So that a message has room for what follows the path. */
#define MAX_PATH_SHOWN 1024

void refusals_add(struct refusals *refusals, const struct stackd_stack *stack)
{
	const struct stackd_refusal *refusal = stackd_stack_refusal(stack);
	CLEANUP(freep) char *line = NULL;
	size_t length, skipped;

	if (!refusal || refusals->has_more)
		return;
	length = strlen(refusal->program);
	skipped = length > MAX_PATH_SHOWN ? length - MAX_PATH_SHOWN : 0;
	if (asprintf(&line, "%s%s %s %s %s, whose frames stackd can't read", skipped ? "..." : "",
		     refusal->program + skipped, refusal->suspected ? "seems to run" : "runs",
		     refusal->runtime, refusal->version ?: "(version unknown)") < 0) {
		line = NULL;
		return;
	}
	refusals->has_more = intern(&refusals->lines, line, strlen(line) + 1) >= MAX_LINES;
}

void refusals_say(const struct refusals *refusals)
{
	for (int i = 0; i < refusals->lines.count && i < MAX_LINES; i++)
		say("%s", (const char *)intern_key(&refusals->lines, i));
	if (refusals->has_more)
		say("further programs run runtimes whose frames stackd can't read");
}

void refusals_free(struct refusals *refusals)
{
	intern_free(&refusals->lines);
}
