/* Processes as /proc and cgroupfs list them. Nothing here prints. */
#pragma once

#include <sys/types.h>

#include "client/cli/base/util.h"

#define PROC_FOLDER_SIZE 32

/* The process's folder. Its number is not the pid if /proc is an outer namespace's. */
int proc_folder(pid_t pid, char folder[PROC_FOLDER_SIZE]);

/* False for a kernel thread, and for a process that has ended. */
bool proc_has_program(const char *proc);

/* The first number of a field such as "Tgid:". `task` is a thread, by its number in /proc. */
int proc_status(pid_t task, const char *field, int base, uint64_t *number);

/* Reads a file that holds one number. */
int read_number(const char *path, uint64_t *number);

/* Ids are those of stackctl's pid namespace. The functions that fill a list add to it. */
struct pid_list {
	pid_t *pids;
	size_t count;
};

int pid_list_add(struct pid_list *list, pid_t pid);
bool pid_list_has(const struct pid_list *list, pid_t pid);
int pid_list_processes(struct pid_list *list);

/* Leaves out stackctl, and what that has started. */
int pid_list_descendants(struct pid_list *list, pid_t pid);

/* Sorts the list, and drops what it repeats and `unwanted`. */
void pid_list_tidy(struct pid_list *list, pid_t unwanted);

/* This one goes by the numbers in /proc. */
int pid_list_children(struct pid_list *list, pid_t pid);

/* The processes of a cgroup v2 folder, and of those below it. */
int pid_list_cgroup(struct pid_list *list, const char *path);

void pid_list_free(struct pid_list *list);
