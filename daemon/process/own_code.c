/*
 * The code of an image that is in no ELF file. All of it is one module, which no other image
 * shares: a forked child generates code of its own at its parent's addresses.
 */
#include "daemon/process/image.h"

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool region_is_own_code(const struct region *region)
{
	const char *path = region->path;

	if (range_is_anonymous(&region->range))
		return strcmp(path, "[uprobes]") != 0;
	if (starts_with(path, "/dev/zero") || starts_with(path, "/SYSV"))
		return true;
	/* Files in memory can hold ELF too. A JIT's is written to after it was mapped. */
	return (starts_with(path, "/memfd:") || starts_with(path, "/dev/shm/")) &&
	       (region->error == -ENOEXEC || region->error == -ESTALE);
}

static void find_announcement(const struct image *image, const struct runtime *runtime,
			      struct module_process *process)
{
	struct region *latest = NULL;

	for (size_t i = 0; runtime->is_announcement && i < image->space.now.count; i++) {
		struct region *region = image->space.now.list[i].region;
		bool inherited = region->mapped_ns && region->mapped_ns < image->started_ns;

		if (region->range.inode && !inherited && runtime->is_announcement(region->path) &&
		    (!latest || region->mapped_ns > latest->mapped_ns))
			latest = region;
	}
	if (!latest)
		return;
	region_unref(process->announcement);
	process->announcement = region_ref(latest);
}

static struct module *own_module(struct image *image)
{
	const struct runtime *runtime = runtime_for_own_code();

	if (!image->own_code && runtime) {
		struct module_process process = {
			.pid = image->pid, .started_ns = image->started_ns, .view = image->view};

		image->own_code = modules_add_for_process(&image->processes->opener.modules,
							  &process, runtime->own_code_facts);
	}
	if (image->own_code && !image->own_code_is_current) {
		find_announcement(image, runtime, image->own_code->process);
		image->own_code_is_current = true;
	}
	return image->own_code;
}

struct module *region_module(struct image *image, const struct region *region)
{
	return region_is_own_code(region) ? own_module(image) : region->module;
}
