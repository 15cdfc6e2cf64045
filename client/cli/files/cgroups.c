#include "client/cli/files/cgroups.h"

#include <fts.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "client/cli/base/message.h"

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12

DEFINE_CLEANUP(FTS *, fts_close)

static bool is_cgroup(const char *path)
{
	char folder[PATH_MAX + sizeof("/.")];
	struct statfs filesystem;

	snprintf(folder, sizeof(folder), "%s/.", path);
	return statfs(folder, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

static const char *hierarchy(void)
{
	return is_cgroup("/sys/fs/cgroup") ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
}

char *cgroup_at(const char *path)
{
	char inside[PATH_MAX];

	snprintf(inside, sizeof(inside), "%s/%s", hierarchy(), path);
	if (is_cgroup(path) || is_cgroup(inside))
		return strdup(is_cgroup(path) ? path : inside);
	say("%s is not a cgroup v2 folder; give one such as /sys/fs/cgroup/system.slice", path);
	return NULL;
}

struct search {
	bool (*matches)(const char *name, const char *wanted);
	const char *wanted;
	bool prefers_outermost;
	char *found, *rival;
};

/* What lies below a match is part of it. */
static void search_hierarchy(struct search *search)
{
	CLEANUP(fts_closep)
	FTS *walk = fts_open((char *[]){(char *)hierarchy(), NULL},
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	FTSENT *entry;
	int level = 0;

	while (walk && (entry = fts_read(walk))) {
		if (entry->fts_info != FTS_D || !search->matches(entry->fts_name, search->wanted))
			continue;
		fts_set(walk, entry, FTS_SKIP);
		if (!search->found || (search->prefers_outermost && entry->fts_level < level)) {
			free(search->found);
			free(TAKE_PTR(search->rival));
			search->found = strdup(entry->fts_path);
			level = entry->fts_level;
		} else if (!search->prefers_outermost || entry->fts_level == level) {
			search->rival = search->rival ?: strdup(entry->fts_path);
		}
	}
}

static char *find_one(struct search search, const char *noun, const char *advice)
{
	search_hierarchy(&search);
	if (!search.found)
		say("no cgroup v2 folder in %s belongs to the %s '%s'; %s", hierarchy(), noun,
		    search.wanted, advice);
	if (search.rival) {
		say("the %s '%s' may be %s or %s; give one of those to --cgroup", noun,
		    search.wanted, search.found, search.rival);
		free(TAKE_PTR(search.found));
	}
	free(search.rival);
	return search.found;
}

/*
 * Engines put the id alone or between separators, as in docker-ID.scope or
 * system.slice:cri-containerd:ID. Podman and CRI-O also name the cgroup of its monitor after it.
 */
static bool is_container(const char *name, const char *id)
{
	for (const char *at = name; *at && !strstr(name, "conmon-"); at += *at != '\0') {
		if (strspn(at, HEX_DIGITS) == CONTAINER_ID_LENGTH &&
		    !strncasecmp(at, id, strlen(id)))
			return true;
		at += strcspn(at, "-:");
	}
	return false;
}

char *cgroup_of_container(const char *id)
{
	const char *scheme_end = strstr(id, "://");
	char *found;

	id = scheme_end ? scheme_end + strlen("://") : id;
	if (!*id || id[strspn(id, HEX_DIGITS "ABCDEF")]) {
		say("'%s' is no container's id; give the id that docker ps, podman ps or crictl ps "
		    "shows, since only the engine knows a container's name",
		    id);
		return NULL;
	}
	found = find_one((struct search){.matches = is_container, .wanted = id}, "container",
			 "it must be running, on this machine");
	/* It may have been meant as a name, such as db. */
	if (found && strlen(id) < SHORT_ID_LENGTH)
		say("taking '%s' for the start of the id in %s", id, found);
	return found;
}

/* systemd puts an underscore before a name that could be taken for a controller's file. */
static bool is_unit(const char *name, const char *unit)
{
	const char *rest = after_prefix(name + (*name == '_'), unit);

	return rest && (*rest ? streq(rest, ".service") : strchr(unit, '.') != NULL);
}

/* The system's own units lie above those of users and containers. */
char *cgroup_of_unit(const char *name)
{
	return find_one((struct search){is_unit, name, .prefers_outermost = true}, "unit",
			"systemctl status shows whether it is running");
}
