/*
 * Finds the cgroup v2 folder that a user means. Each function gives it as a string to free, or
 * reports why not and gives NULL.
 */
#pragma once

/* Takes a folder, or a path as /proc/PID/cgroup and systemctl print it. */
char *cgroup_at(const char *path);

/* Takes a container's id or the start of it, after an optional `RUNTIME://`. */
char *cgroup_of_container(const char *id);

/* Takes the name of a systemd unit, where `.service` may be left out. */
char *cgroup_of_unit(const char *name);
