#include "daemon/worker/runtimes/roster.h"

#include "daemon/worker/protocol/roster.h"
#include "daemon/worker/runtimes/names_reply.h"

/* Room for the largest item, and for what else the reply has. */
#define RESERVE (16 * SYMBOLIZER_MAX_NAME)

int roster_go_on(struct roster *roster)
{
	process_memory_renew(roster->memory);
	return now_ns() > roster->until_ns ? -ETIMEDOUT : 0;
}

static int add_item(struct roster *roster, struct roster_item item, const char *module,
		    const struct object_symbol *symbol)
{
	size_t size = roster->out->size;
	int r;

	if (size > ROSTER_MAX_SIZE - RESERVE)
		return -E2BIG;
	if ((item.type == ROSTER_NAME || item.type == ROSTER_TASK) && roster_go_on(roster) < 0)
		return -ETIMEDOUT;
	r = buffer_append(roster->out, &item, sizeof(item));
	if (r == 0 && symbol)
		r = naming_append(
			roster->out,
			&(struct object_names){.count = 1, .symbols = symbol, .module = module});
	if (r < 0)
		roster->out->size = size;
	else if (item.type == ROSTER_TASK)
		roster->task_at = size;
	return r;
}

int roster_name_thread(struct roster *roster, uint32_t tid, const char *name)
{
	return add_item(roster, (struct roster_item){.type = ROSTER_NAME, .number = tid}, NULL,
			&(struct object_symbol){.function = name});
}

int roster_add_task(struct roster *roster, const struct roster_task *task)
{
	return add_item(roster, (struct roster_item){ROSTER_TASK, STACKD_END_COMPLETE, task->id},
			task->kind,
			&(struct object_symbol){.function = task->name, .file = task->waiting});
}

/* A stack that has lost frames to a limit must not pass for a whole one. */
static int add_frame(struct roster *roster, struct roster_item item,
		     const struct object_symbol *symbol)
{
	int r = add_item(roster, item, NULL, symbol);

	if (r < 0)
		roster_end_task(roster, STACKD_END_OVER_BUDGET);
	return r;
}

int roster_add_frame(struct roster *roster, uint64_t return_address)
{
	return add_frame(
		roster, (struct roster_item){.type = ROSTER_FRAME, .number = return_address}, NULL);
}

int roster_add_named_frame(struct roster *roster, const struct object_symbol *symbol)
{
	return add_frame(roster, (struct roster_item){.type = ROSTER_NAMED_FRAME}, symbol);
}

void roster_end_task(struct roster *roster, enum stackd_end end)
{
	uint32_t number = end;

	if (roster->task_at)
		memcpy(roster->out->data + roster->task_at + offsetof(struct roster_item, end),
		       &number, sizeof(number));
}
