#include "daemon/process/procfs.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "daemon/base/proc_file.h"
#include "daemon/files/view.h"

#define MAX_CGROUP_DEPTH 64

static DIR *open_directory(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (!directory)
		closep(&fd);
	return directory;
}

static DIR *open_threads(uint32_t pid)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "/proc/%u/task", pid);
	return open_directory(AT_FDCWD, path);
}

/* The next subdirectory, opened, or NULL at the end. One that has gone meanwhile is passed over. */
static DIR *next_subdirectory(DIR *parent)
{
	for (const struct dirent *item; (item = readdir(parent));) {
		DIR *directory;

		if (item->d_type != DT_DIR || !strcmp(item->d_name, ".") ||
		    !strcmp(item->d_name, ".."))
			continue;
		directory = open_directory(dirfd(parent), item->d_name);
		if (directory)
			return directory;
	}
	return NULL;
}

/* Reads a number and the one character after it. */
static uint64_t take_number(char **cursor, int base)
{
	uint64_t number = strtoull(*cursor, cursor, base);

	if (**cursor)
		++*cursor;
	return number;
}

bool procfs_parse_mapping(char *line, struct code_range *out)
{
	struct code_range range = {0};
	unsigned int major, minor;

	line[strcspn(line, "\n")] = '\0';
	range.start = take_number(&line, 16);
	range.end = take_number(&line, 16);
	/* The vsyscall page lies in the kernel's half, and is emulated. */
	if (strlen(line) < sizeof("r-xp") || line[2] != 'x' || range.end <= range.start ||
	    range.end > INT64_MAX)
		return false;
	line += sizeof("r-xp");
	range.offset = take_number(&line, 16);
	major = take_number(&line, 16);
	minor = take_number(&line, 16);
	range.device = makedev(major, minor);
	range.inode = take_number(&line, 10);
	range.path = line + strspn(line, " ");
	*out = range;
	return true;
}

/* Returns whether the thread has any mapping at all. */
static int read_mappings(int thread, struct process_info *info)
{
	CLEANUP(fclosep) FILE *file = proc_open(thread, "maps");
	CLEANUP(freep) char *line = NULL;
	size_t size = 0;
	bool any = false;

	while (file && getline(&line, &size, file) > 0) {
		struct code_range range;

		any = true;
		/* A line can repeat if the process maps something while we read. */
		if (!procfs_parse_mapping(line, &range) ||
		    (info->count && range.start < info->ranges[info->count - 1].end))
			continue;
		if (array_reserve(&info->ranges, &info->capacity, info->count + 1, sizeof(range)) <
		    0)
			return -ENOMEM;
		range.path = strdup(range.path);
		if (!range.path)
			return -ENOMEM;
		info->ranges[info->count++] = range;
	}
	return any;
}

static char *read_executable(int thread)
{
	char path[PATH_MAX];
	ssize_t length = readlinkat(thread, "exe", path, sizeof(path));

	return length > 0 ? strndup(path, length) : NULL;
}

bool procfs_runs_program(pid_t pid, const char *path)
{
	CLEANUP(freep) char *executable = NULL;
	CLEANUP(closep) int process = process_resolve(pid, "");
	size_t length = length_without_deleted(path);

	executable = process < 0 ? NULL : read_executable(process);
	return executable && length_without_deleted(executable) == length &&
	       memcmp(executable, path, length) == 0;
}

int procfs_read_process(uint32_t pid, struct process_info *out)
{
	CLEANUP(closedirp) DIR *threads = open_threads(pid);

	*out = (struct process_info){0};
	/* The first thread may have ended before the others. */
	while (threads) {
		CLEANUP(closedirp) DIR *thread = next_subdirectory(threads);
		int r;

		if (!thread)
			break;
		r = read_mappings(dirfd(thread), out);
		if (r < 0)
			return r;
		if (!r)
			continue;
		/* If the process exits while we read, its maps end early, and "exe" is gone. */
		out->executable = read_executable(dirfd(thread));
		out->cgroup = proc_read_field(dirfd(thread), "cgroup", "0::");
		return out->executable ? 0 : -ESRCH;
	}
	return -ESRCH;
}

void process_info_release(struct process_info *info)
{
	for (size_t i = 0; i < info->count; i++)
		free((char *)info->ranges[i].path);
	free(info->ranges);
	free(info->executable);
	free(info->cgroup);
	*info = (struct process_info){0};
}

int pid_list_add(struct pid_list *list, uint32_t pid)
{
	int r = array_reserve(&list->pids, &list->capacity, list->count + 1, sizeof(pid));

	if (r == 0)
		list->pids[list->count++] = pid;
	return r;
}

/* A pid of 0 is a process outside our namespace. */
static int add_listed_pids(int directory, const char *name, int separator, struct pid_list *list)
{
	CLEANUP(fclosep) FILE *file = proc_open(directory, name);
	CLEANUP(freep) char *word = NULL;
	size_t size = 0;
	int r = 0;

	while (r == 0 && file && getdelim(&word, &size, separator, file) > 0) {
		uint32_t pid = strtoul(word, NULL, 10);

		r = pid ? pid_list_add(list, pid) : 0;
	}
	return r;
}

static int add_numbered_entries(DIR *directory, struct pid_list *list)
{
	int r = 0;

	for (const struct dirent *item; r == 0 && (item = readdir(directory));) {
		uint32_t pid = strtoul(item->d_name, NULL, 10);

		r = pid ? pid_list_add(list, pid) : 0;
	}
	return r;
}

int procfs_list_all(struct pid_list *list)
{
	CLEANUP(closedirp) DIR *all = open_directory(AT_FDCWD, "/proc");

	return all ? add_numbered_entries(all, list) : -errno;
}

int procfs_list_threads(uint32_t pid, struct pid_list *list)
{
	CLEANUP(closedirp) DIR *threads = open_threads(pid);

	return threads ? add_numbered_entries(threads, list) : 0;
}

int procfs_list_users(const struct watched_file *file, struct pid_list *list)
{
	CLEANUP(closedirp) DIR *all = open_directory(AT_FDCWD, "/proc");
	int r = all ? 0 : -errno;

	for (const struct dirent *item; all && r == 0 && (item = readdir(all));) {
		CLEANUP(process_info_release) struct process_info info = {0};
		uint32_t pid = strtoul(item->d_name, NULL, 10);
		size_t i = 0;

		if (!pid || procfs_read_process(pid, &info) < 0)
			continue;
		while (i < info.count && !watched_file_is(file, &info.ranges[i]))
			i++;
		r = i < info.count ? pid_list_add(list, pid) : 0;
	}
	return r;
}

int procfs_list_family(uint32_t pid, struct pid_list *list)
{
	size_t next = list->count;
	int r = pid_list_add(list, pid);

	while (r == 0 && next < list->count) {
		CLEANUP(closedirp) DIR *threads = open_threads(list->pids[next++]);

		for (DIR *thread; r == 0 && threads && (thread = next_subdirectory(threads));) {
			r = add_listed_pids(dirfd(thread), "children", ' ', list);
			closedir(thread);
		}
	}
	return r;
}

int procfs_list_cgroup(int directory_fd, struct pid_list *list)
{
	DIR *path[MAX_CGROUP_DEPTH] = {open_directory(directory_fd, ".")};
	size_t depth = 1;
	int r;

	if (!path[0])
		return -errno;
	r = add_listed_pids(dirfd(path[0]), "cgroup.procs", '\n', list);
	while (depth) {
		DIR *child = r == 0 && depth < MAX_CGROUP_DEPTH ? next_subdirectory(path[depth - 1])
								: NULL;

		if (child) {
			r = add_listed_pids(dirfd(child), "cgroup.procs", '\n', list);
			path[depth++] = child;
		} else {
			closedir(path[--depth]);
		}
	}
	return r;
}
