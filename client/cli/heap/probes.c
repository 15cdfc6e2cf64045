#include "client/cli/heap/probes.h"

#include <uthash.h>

#include "client/alloc/probes.h"
#include "client/cli/base/message.h"
#include "client/cli/bpf/alloc.h"
#include "client/cli/files/mappings.h"
#include "client/cli/probe/usdt.h"

#define PROVIDER "otel_memory"
#define MAX_SEEN_FILES 65536

struct seen_file {
	bool has_probes;
	UT_hash_handle hh;
	char identity[];
};

bool has_heap_probes(const struct elf_file *file)
{
	return usdt_exists(file, PROVIDER, "alloc");
}

static void detach(struct probed_file *probed)
{
	for (size_t i = 0; i < ARRAY_SIZE(probed->links); i++)
		bpf_link__destroy(TAKE_PTR(probed->links[i]));
}

/* `alloc` comes last, so that no block is seen whose end would not be. */
static int attach_all(const struct heap_probes *probes, struct probed_file *probed,
		      const struct elf_file *file)
{
	/* Left out so that the leaf is the code that allocates. */
	int own_frames =
		streq(last_component(file->path), SAMPLER_LIBRARY) ? SAMPLER_OWN_FRAMES : 0;
	LIBBPF_OPTS(bpf_usdt_opts, opts,
		    .usdt_cookie = PROBE_COOKIE(probes->count + 1, own_frames));

	if (probes->on_start && usdt_exists(file, SAMPLER_PROVIDER, "start")) {
		probed->links[2] =
			bpf_program__attach_usdt(probes->on_start, probes->pid, file->fd_path,
						 SAMPLER_PROVIDER, "start", NULL);
		if (!probed->links[2])
			return -errno;
	}
	if (probes->on_free && usdt_exists(file, PROVIDER, "free")) {
		probed->links[1] = bpf_program__attach_usdt(probes->on_free, probes->pid,
							    file->fd_path, PROVIDER, "free", NULL);
		if (!probed->links[1])
			return -errno;
	} else if (probes->on_free) {
		say("%s has no " PROVIDER ":free probe, so its blocks will look live", file->path);
	}
	probed->links[0] = bpf_program__attach_usdt(probes->on_alloc, probes->pid, file->fd_path,
						    PROVIDER, "alloc", &opts);
	return probed->links[0] ? 0 : -errno;
}

int heap_probes_attach(struct heap_probes *probes, const struct elf_file *file)
{
	struct probed_file *probed;
	struct stat status;
	int r;

	if (fstat(file->fd, &status) < 0)
		return fail_errno("can't read %s: %m", file->path);
	for (size_t i = 0; i < probes->count; i++)
		if (probes->files[i].device == status.st_dev &&
		    probes->files[i].inode == status.st_ino)
			return 0;
	if (probes->count == MAX_PROBED_FILES)
		return fail(-E2BIG, "the probes of %s are left out: %d files are attached already",
			    file->path, MAX_PROBED_FILES);
	probed = &probes->files[probes->count];
	*probed = (struct probed_file){.device = status.st_dev, .inode = status.st_ino};
	r = attach_all(probes, probed, file);
	if (r < 0) {
		detach(probed);
		return fail(r, "can't attach to the probes of %s: %s; --verbose says why",
			    file->path, strerror(-r));
	}
	probes->count++;
	if (probes->announces)
		say("attached to the probes of %s", file->path);
	return 0;
}

static void forget_seen(struct heap_probes *probes)
{
	struct seen_file *seen = probes->seen, *next;

	HASH_CLEAR(hh, probes->seen);
	for (; seen; seen = next) {
		next = seen->hh.next;
		free(seen);
	}
}

static void remember(struct heap_probes *probes, const char *identity, bool has_probes)
{
	size_t length = strlen(identity);
	struct seen_file *seen = calloc(1, sizeof(*seen) + length + 1);

	if (!seen)
		return;
	if (HASH_COUNT(probes->seen) == MAX_SEEN_FILES)
		forget_seen(probes);
	seen->has_probes = has_probes;
	memcpy(seen->identity, identity, length + 1);
	HASH_ADD_KEYPTR(hh, probes->seen, seen->identity, length, seen);
}

static bool attach_mapped(struct heap_probes *probes, const struct mappings *mappings)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	struct seen_file *seen;
	bool attached;
	int r;

	HASH_FIND_STR(probes->seen, mappings->identity, seen);
	if (seen)
		return seen->has_probes;
	r = mappings_open_file(mappings, &file);
	attached = r == 0 && has_heap_probes(&file) && heap_probes_attach(probes, &file) == 0;
	/* Other failures may be this process's own, for example because it has ended. */
	if (r == 0 || r == -ENOEXEC)
		remember(probes, mappings->identity, attached);
	return attached;
}

bool heap_probes_scan(struct heap_probes *probes, const char *proc)
{
	CLEANUP(mappings_close) struct mappings mappings;
	bool found = false;

	if (mappings_open(&mappings, proc) < 0)
		return false;
	while (mappings_next(&mappings))
		found |= mappings.is_code && attach_mapped(probes, &mappings);
	return found;
}

void heap_probes_free(struct heap_probes *probes)
{
	while (probes->count)
		detach(&probes->files[--probes->count]);
	forget_seen(probes);
}
