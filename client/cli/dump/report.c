#include "client/cli/dump/report.h"

#include <inttypes.h>
#include <sys/param.h>

#include "client/cli/base/escape.h"
#include "client/cli/output/format.h"

/* As in proc(5). */
static const char *state_name(char state)
{
	switch (state) {
	case 'R':
		return "running";
	case 'S':
		return "sleeping";
	case 'D':
		return "uninterruptible";
	case 'T':
		return "stopped";
	case 't':
		return "traced";
	case 'Z':
	case 'X':
		return "zombie";
	case 'I':
	case 'P':
		return "idle";
	default:
		return "unknown";
	}
}

/* Equal for threads of one process that are shown together. */
static int group_of(const struct listed_thread *thread)
{
	return thread->stack == NO_STACK ? MIN(thread->thread.event.stack_id, 0)
					 : thread->canonical_id;
}

static int by_group(const void *first, const void *second)
{
	const struct listed_thread *a = first, *b = second;

	if (group_of(a) != group_of(b))
		return group_of(a) < group_of(b) ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static const char *why_no_stack(int id)
{
	if (id == -EFAULT)
		return "[no stack]";
	if (id == -ENOSPC)
		return "[lost: too many stacks]";
	return id == -ESTALE ? "[lost: the thread kept running, and gave no sample]" : "[lost]";
}

static void write_heading(FILE *out, const struct stackd_thread *thread)
{
	escape_text(out, thread->kind, " ");
	fprintf(out, " %" PRIu64 " ", thread->event.tid ?: thread->task_id);
	if (*thread->name) {
		fputc('"', out);
		escape_text(out, thread->name, "\"");
		fputs("\" ", out);
	}
	escape_text(out, thread->waiting ?: state_name(thread->state), "");
	fputc('\n', out);
}

/* Returns how many threads the group has. */
static size_t write_group(FILE *out, struct thread_list *list, const struct listed_thread *threads,
			  size_t left)
{
	const struct stack *stack = thread_list_stack(list, threads);
	size_t count = 1;

	while (count < left && group_of(&threads[count]) == group_of(threads))
		count++;
	if (count > 1)
		fprintf(out, "%zu with one stack:\n", count);
	for (size_t i = 0; i < count; i++)
		write_heading(out, &threads[i].thread);
	if (stack)
		write_text_stack(out, stack);
	else
		fprintf(out, "    %s\n", why_no_stack(threads->thread.event.stack_id));
	fputc('\n', out);
	return count;
}

/* Returns how many threads the process has. Ids rise as they come, so the first thread leads. */
static size_t write_process(FILE *out, struct thread_list *list, struct listed_thread *threads,
			    size_t left)
{
	const struct stackd_event *first = &threads->thread.event;
	size_t count = 0, tasks = 0;

	while (count < left && threads[count].thread.event.pid == first->pid)
		tasks += !threads[count++].thread.event.tid;
	fprintf(out, "process %" PRIu32 " \"", first->pid);
	escape_text(out, event_comm(first).text, "\"");
	fprintf(out, "\", %zu thread%s", count - tasks, plural(count - tasks));
	if (tasks)
		fprintf(out, " and %zu task%s", tasks, plural(tasks));
	fputs("\n\n", out);
	qsort(threads, count, sizeof(*threads), by_group);
	for (size_t i = 0; i < count;)
		i += write_group(out, list, &threads[i], count - i);
	return count;
}

void report_thread_groups(FILE *out, struct thread_list *list)
{
	for (size_t i = 0; i < list->count;)
		i += write_process(out, list, &list->threads[i], list->count - i);
}

void report_thread_lines(FILE *out, struct thread_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct stackd_thread *thread = &list->threads[i].thread;
		const struct stack *stack = thread_list_stack(list, &list->threads[i]);
		const struct stack none = {.end = STACKD_END_COMPLETE};

		write_json_event(out, &thread->event, 0);
		fputs(",\"name\":", out);
		escape_json(out, thread->name);
		fputs(",\"kind\":", out);
		escape_json(out, thread->kind);
		fprintf(out, ",\"id\":%" PRIu64 ",\"state\":\"%s\",\"waiting\":",
			thread->event.tid ?: thread->task_id, state_name(thread->state));
		escape_json(out, thread->waiting);
		write_json_stack(out, thread->event.stack_id == -EFAULT ? &none : stack, 0);
		fputs("}\n", out);
	}
}
