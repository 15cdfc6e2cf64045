#include "daemon/service/peer.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PATH_SIZE 64

/* The rest of the first line that starts with `key`, to be freed, or NULL. */
static char *read_field(const char *path, const char *key)
{
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	CLEANUP(freep) char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		if (strncmp(line, key, strlen(key)) == 0)
			return strndup(line + strlen(key), strcspn(line + strlen(key), "\n"));
	}
	return NULL;
}

struct pid_space peer_pid_space(pid_t pid, struct pid_space own)
{
	const struct pid_space unknown = {.level = UINT32_MAX};
	CLEANUP(freep) char *numbers = NULL;
	char path[PATH_SIZE];
	struct stat space;

	(void)snprintf(path, sizeof(path), "/proc/%d/status", pid);
	numbers = read_field(path, "NSpid:\t");
	if (!numbers)
		return unknown;
	if (!strchr(numbers, '\t'))
		return own;
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	if (stat(path, &space) < 0)
		return unknown;
	/* It has a number in each namespace from ours down to its own. */
	for (const char *tab = numbers; (tab = strchr(tab, '\t')); tab++)
		own.level++;
	own.inode = space.st_ino;
	return own;
}

void peer_comm(pid_t pid, char comm[16])
{
	CLEANUP(freep) char *name = NULL;
	char path[PATH_SIZE];

	(void)snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	name = read_field(path, "");
	(void)snprintf(comm, 16, "%s", name ? name : "");
}

int peer_pid_of_pidfd(int fd)
{
	CLEANUP(freep) char *number = NULL;
	char path[PATH_SIZE];
	long pid;

	(void)snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	number = read_field(path, "Pid:");
	if (!number)
		return -EBADF;
	pid = strtol(number, NULL, 10);
	if (pid > 0)
		return (int)pid;
	return pid < 0 ? -ESRCH : -EREMOTE;
}
