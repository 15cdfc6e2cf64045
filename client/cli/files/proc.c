#include "client/cli/files/proc.h"

#include <ctype.h>
#include <dirent.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <sys/syscall.h>

#define MAX_NAMESPACES 33

DEFINE_CLEANUP(DIR *, closedir)
DEFINE_CLEANUP(FTS *, fts_close)

/* The numbers in the first line of a file that starts with `field`. Returns how many. */
static int read_numbers(const char *path, const char *field, int base, uint64_t *numbers, int most)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *line = NULL;
	size_t size = 0;
	int count = 0;

	while (file && getline(&line, &size, file) > 0) {
		const char *at = after_prefix(line, field);
		char *end;

		if (!at)
			continue;
		for (; count < most; at = end, count++) {
			numbers[count] = strtoull(at, &end, base);
			if (end == at)
				break;
		}
		break;
	}
	return count;
}

static int read_field(const char *path, const char *field, uint64_t *numbers, int most)
{
	return read_numbers(path, field, 10, numbers, most);
}

int proc_status(pid_t task, const char *field, int base, uint64_t *number)
{
	char path[PROC_FOLDER_SIZE + sizeof("/status")];

	snprintf(path, sizeof(path), "/proc/%d/status", task);
	return read_numbers(path, field, base, number, 1) ? 0 : -ESRCH;
}

int read_number(const char *path, uint64_t *number)
{
	return read_field(path, "", number, 1) ? 0 : -ENOENT;
}

int proc_folder(pid_t pid, char folder[PROC_FOLDER_SIZE])
{
	CLEANUP(closep) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	uint64_t number = pid;
	char path[64];

	if (pidfd < 0)
		return -errno;
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	read_field(path, "Pid:", &number, 1);
	snprintf(folder, PROC_FOLDER_SIZE, "/proc/%d", (pid_t)number);
	return 0;
}

bool proc_has_program(const char *proc)
{
	char path[PROC_FOLDER_SIZE + sizeof("/exe")], first;

	snprintf(path, sizeof(path), "%s/exe", proc);
	return readlink(path, &first, 1) > 0;
}

int pid_list_add(struct pid_list *list, pid_t pid)
{
	pid_t *pids = reallocarray(list->pids, list->count + 1, sizeof(*pids));

	if (!pids)
		return -ENOMEM;
	pids[list->count++] = pid;
	list->pids = pids;
	return 0;
}

bool pid_list_has(const struct pid_list *list, pid_t pid)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->pids[i] == pid)
			return true;
	return false;
}

static int compare_pids(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

void pid_list_tidy(struct pid_list *list, pid_t unwanted)
{
	size_t kept = 0;

	if (list->count)
		qsort(list->pids, list->count, sizeof(*list->pids), compare_pids);
	for (size_t i = 0; i < list->count; i++)
		if (list->pids[i] != unwanted && (!kept || list->pids[kept - 1] != list->pids[i]))
			list->pids[kept++] = list->pids[i];
	list->count = kept;
}

/* NSpid has a task's id in each namespace, from that of /proc inwards. */
static int own_depth(void)
{
	uint64_t ids[MAX_NAMESPACES];

	return read_field("/proc/self/status", "NSpid:", ids, MAX_NAMESPACES) ?: 1;
}

/* The id of the process that has a number in /proc, or 0 if it has none at this depth. */
static pid_t pid_at_depth(pid_t number, int depth)
{
	char path[PROC_FOLDER_SIZE + sizeof("/status")];
	uint64_t ids[MAX_NAMESPACES];

	if (depth == 1)
		return number;
	snprintf(path, sizeof(path), "/proc/%d/status", number);
	return read_field(path, "NSpid:", ids, depth) == depth ? (pid_t)ids[depth - 1] : 0;
}

int pid_list_processes(struct pid_list *list)
{
	CLEANUP(closedirp) DIR *listing = opendir("/proc");
	int r = listing ? 0 : -errno, depth = own_depth();
	struct dirent *entry;

	while (listing && r == 0 && (entry = readdir(listing))) {
		pid_t pid = isdigit((unsigned char)entry->d_name[0])
				    ? pid_at_depth((pid_t)strtol(entry->d_name, NULL, 10), depth)
				    : 0;

		r = pid ? pid_list_add(list, pid) : 0;
	}
	return r;
}

static int add_members(struct pid_list *list, const char *path, char separator)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *word = NULL;
	size_t size = 0;
	int r = 0;

	while (file && r == 0 && getdelim(&word, &size, separator, file) > 0) {
		/* 0 stands for a process outside this pid namespace. */
		pid_t pid = (pid_t)strtol(word, NULL, 10);

		r = pid ? pid_list_add(list, pid) : 0;
	}
	return r;
}

int pid_list_children(struct pid_list *list, pid_t pid)
{
	CLEANUP(globfree) glob_t files = {0};
	char pattern[PROC_FOLDER_SIZE + sizeof("/task/*/children")];
	int r = 0;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", pid);
	glob(pattern, GLOB_NOSORT, NULL, &files);
	for (size_t i = 0; r == 0 && i < files.gl_pathc; i++)
		r = add_members(list, files.gl_pathv[i], ' ');
	return r;
}

int pid_list_descendants(struct pid_list *list, pid_t pid)
{
	CLEANUP(pid_list_free) struct pid_list numbers = {0};
	char folder[PROC_FOLDER_SIZE];
	int depth = own_depth(), r;

	if (proc_folder(pid, folder) < 0)
		return 0;
	r = pid_list_children(&numbers, (pid_t)strtol(last_component(folder), NULL, 10));
	for (size_t i = 0; r == 0 && i < numbers.count; i++) {
		pid = pid_at_depth(numbers.pids[i], depth);
		if (pid && pid != getpid())
			r = pid_list_add(list, pid) ?: pid_list_children(&numbers, numbers.pids[i]);
	}
	return r;
}

int pid_list_cgroup(struct pid_list *list, const char *path)
{
	CLEANUP(fts_closep)
	FTS *walk = fts_open((char *[]){(char *)path, NULL},
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	int r = walk ? 0 : -errno;
	FTSENT *entry;

	while (walk && r == 0 && (entry = fts_read(walk)))
		if (streq(entry->fts_name, "cgroup.procs"))
			r = add_members(list, entry->fts_path, '\n');
	return r;
}

void pid_list_free(struct pid_list *list)
{
	free(list->pids);
	*list = (struct pid_list){0};
}
