#include "daemon/service/thread_file.h"

#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/pool/reply.h"

/* The strings are those of an item of the roster, and `names` may be NULL. */
static int append_record(struct buffer *out, struct record_thread record,
			 const struct object_names *names)
{
	const char *texts[] = {names ? names->symbols->function : NULL,
			       names ? names->module : NULL, names ? names->symbols->file : NULL};
	uint32_t *offsets[] = {&record.name, &record.kind, &record.waiting};
	size_t size = sizeof(record), end;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		*offsets[i] = texts[i] ? size : 0;
		size += texts[i] ? strlen(texts[i]) + 1 : 0;
	}
	end = roundup(size, sizeof(uint64_t));
	record.header = (struct record_header){end, RECORD_THREAD, RECORD_VERSION};
	r = buffer_append(out, &record, sizeof(record));
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(texts); i++)
		r = texts[i] ? buffer_append(out, texts[i], strlen(texts[i]) + 1) : 0;
	return r ?: buffer_append(out, &(uint64_t){0}, end - size);
}

static int add_task(struct thread_file *file, uint64_t id, int stack_id,
		    const struct object_names *names)
{
	struct record_thread record = file->threads[file->first].record;

	record.stack_id = stack_id;
	record.tid = record.cpu = 0;
	record.time_ns = now_ns();
	record.state = 'S';
	record.task_id = id;
	return append_record(&file->tasks, record, names);
}

/* Runtimes mostly list their threads in the kernel's order, so this searches on from the last. */
static void name_thread(struct thread_file *file, uint64_t own_tid,
			const struct object_names *names, size_t *last)
{
	size_t count = file->end - file->first;

	for (size_t i = 0; i < count; i++, *last = (*last + 1) % count) {
		if (file->threads[file->first + *last].own_tid == own_tid) {
			file->names[*last] = file->names[*last] ?: object_names_ref(names);
			return;
		}
	}
}

static int take_items(struct thread_file *file, struct bytes items)
{
	size_t last = 0, names_left = 2 * (file->end - file->first);
	int r = 0;

	while (r == 0 && items.size) {
		const struct object_names *names;
		struct roster_item item;

		r = reply_take_roster_item(&items, &item, &names);
		if (r < 0)
			break;
		if (item.type == ROSTER_NAME && names_left) {
			names_left--;
			name_thread(file, item.number, names, &last);
		} else if (item.type == ROSTER_TASK) {
			int id = resolver_add_task(file->resolver, &file->source, item.end, &items);

			r = id == -EBADMSG ? id : add_task(file, item.number, id, names);
		}
		object_names_unref(names);
	}
	return r;
}

static void on_roster(void *ctx, int error, struct bytes items)
{
	static const struct object_symbol unlisted = {"[not all could be listed]", NULL, 0};
	struct thread_file *file = ctx;
	int r = take_items(file, items) ?: error;

	file->call = NULL;
	if (r < 0 && r != -ESRCH) {
		log_debug("pid %u: a runtime has not listed its threads: %s", file->source.pid,
			  strerror(-r));
		add_task(
			file, 0, r,
			&(struct object_names){.count = 1, .symbols = &unlisted, .module = "task"});
	}
	thread_file_write(file);
}

/* Returns whether a further runtime of the process is being asked. */
static bool ask_next_runtime(struct thread_file *file)
{
	uint32_t pid = file->threads[file->first].process;

	while (file->asks_runtimes && !file->call && file->next_runtime < RUNTIMES_PER_PROCESS) {
		struct runtime_process process;
		const struct module *module =
			processes_runtime(file->processes, pid, file->next_runtime++, &process);

		if (!module || !module->info->lists_threads)
			continue;
		file->source = (struct task_source){file->tracker, module->number,
						    module->info->runtime, pid};
		file->call = roll_call_start(
			&(struct runtime_instance){.context = &module->modules->context,
						   .info = module->info,
						   .bias = module->bias,
						   .process = &process},
			on_roster, file);
	}
	return file->call;
}

static int begin_process(struct thread_file *file)
{
	while (file->end < file->count &&
	       file->threads[file->end].process == file->threads[file->first].process)
		file->end++;
	file->next_runtime = 0;
	file->names = calloc(file->end - file->first, sizeof(void *));
	return file->names ? 0 : -ENOMEM;
}

static void end_process(struct thread_file *file)
{
	for (size_t i = 0; file->names && i < file->end - file->first; i++)
		object_names_unref(file->names[i]);
	free(TAKE_PTR(file->names));
	buffer_release(&file->tasks);
	file->first = file->end;
}

void thread_file_write(struct thread_file *file)
{
	int r = 0;

	while (r == 0 && file->first < file->count) {
		r = file->names ? 0 : begin_process(file);
		if (r == 0 && ask_next_runtime(file))
			return;
		for (size_t i = file->first; r == 0 && i < file->end; i++)
			r = append_record(&file->records, file->threads[i].record,
					  file->names[i - file->first]);
		r = r ?: buffer_append(&file->records, file->tasks.data, file->tasks.size);
		end_process(file);
	}
	file->done(file, r);
}

void thread_file_release(struct thread_file *file)
{
	roll_call_cancel(file->call);
	end_process(file);
	buffer_release(&file->records);
	free(file->threads);
}
