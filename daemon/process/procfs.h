/* What /proc and the cgroup filesystem say of processes. These can block: call them from jobs. */
#pragma once

#include "daemon/process/watched_files.h"

struct process_info {
	struct code_range *ranges; /* the executable ones, by address; they own their paths */
	size_t count, capacity;
	char *executable; /* NULL if unknown, like the next */
	char *cgroup;
};

/* Returns -ESRCH if the process has no address space any more. Release `out` in any case. */
int procfs_read_process(uint32_t pid, struct process_info *out);
void process_info_release(struct process_info *info);

/* Whether a process's executable has this path, or had it until it was deleted. */
bool procfs_runs_program(pid_t pid, const char *path);

/*
 * Parses a line of /proc/PID/maps in place, as Linux's fs/proc/task_mmu.c prints it. Returns
 * whether it is an executable mapping.
 */
bool procfs_parse_mapping(char *line, struct code_range *out);

struct pid_list {
	uint32_t *pids;
	size_t count, capacity;
};

int pid_list_add(struct pid_list *list, uint32_t pid);

int procfs_list_all(struct pid_list *list);

/* Adds the ids of a process's threads, or none if it has ended. */
int procfs_list_threads(uint32_t pid, struct pid_list *list);

/* Adds a process and all its descendants. */
int procfs_list_family(uint32_t pid, struct pid_list *list);

/* Adds the processes that have mapped code from the file. */
int procfs_list_users(const struct watched_file *file, struct pid_list *list);

/* Adds the processes of a cgroup v2 directory and of those below it. */
int procfs_list_cgroup(int directory_fd, struct pid_list *list);
