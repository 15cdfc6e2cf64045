/*
 * The inside of daemon/process. An image is a process image as POSIX has it: one program in one
 * process, from a fork or an exec to the next exec or the exit.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/process/sideband.h"
#include "daemon/process/processes.h"
#include "daemon/process/space.h"

#define IMAGE_LEADERS 16
#define WATCHER_WORDS (MAX_SESSIONS / 64)

/* The lists that an image can be on. None holds a reference: an image leaves them when freed. */
enum image_list {
	IMAGES_INDEXED,	   /* a client has asked about it */
	IMAGES_DIRTY,	   /* to be published */
	IMAGES_PUBLISHING, /* being published now */
	IMAGES_RESTING,	   /* to be published after a pause */
	IMAGES_LOADING,	   /* published in part, or not yet */
	IMAGES_FAILING,	   /* published with a failure, which may pass */
	IMAGES_AGEING,	   /* has old mappings to drop, or may have exited */
	IMAGE_LISTS,
};

/* When an image ran, and its place among those of its pid. Times are 0 if unknown or to come. */
struct image_life {
	bool current;	     /* it is the newest image of its pid, and so in the table */
	struct image *older; /* the one before it, while stacks of that one may still come */
	uint64_t born_ns;    /* from when it stands for its pid */
	uint64_t started_ns; /* the same, if that was a fork or an exec */
	uint64_t known_ns;   /* a time at which the process surely had this pid */
	uint64_t exited_ns;  /* when its first thread ended */
	uint64_t gone_ns;    /* when we saw that its last thread had ended */
};

enum scan_job {
	SCAN_IDLE,
	SCAN_RUNNING,
	SCAN_STUCK, /* it has timed out, and its thread has not returned */
};

enum scan_result {
	SCAN_NONE,
	SCAN_OUTDATED, /* the process has mapped code since */
	SCAN_CURRENT,
};

/* The reading of /proc/PID, which adds what perf has not reported. See scan.c. */
struct image_scan {
	enum scan_job job;
	enum scan_result result;
	uint64_t started_ns; /* of the last scan that has ended */
	size_t span_count;   /* after that scan */
	unsigned roll_calls; /* that are yet to answer for it: see resync.c */
};

/* The executable mappings. */
struct image_mappings {
	struct space space;
	bool complete;		   /* none is missing from `space` */
	struct image *fork_parent; /* until then, the image that may know the missing ones */
	size_t recorded_bytes;	   /* of all that perf has reported, but for what is forgotten */
	struct region **leaders;   /* IMAGE_LEADERS of them, or NULL. See image_open_region(). */
	/* Regions that stand in for those of `space`. See snapshot_vmas.c. */
	struct region **vma_regions;
	size_t vma_region_count, vma_region_capacity;
};

enum jit_owner {
	JIT_OWNER_UNKNOWN, /* the mappings have changed since the last search */
	JIT_OWNER_PENDING, /* a file that may be the owner is still being opened */
	JIT_OWNER_CHOSEN,
};

/* The code that is in no ELF file. See jit_code.c. */
struct image_jit {
	struct module *module; /* made when it is first needed */
	enum jit_owner owner;
	uint64_t retries; /* `retries` of struct processes when the owner became pending */
};

/* What the BPF programs have been told. See publish.c. */
struct image_bpf {
	bool published; /* `entry` is in the map of processes */
	struct process_entry entry;
	uint32_t next_epoch;
	uint64_t indexed_ns; /* nothing is left to do for what was mapped before this */
	uint64_t paid_ns;    /* when its publications so far will have been made up for by pauses */
	uint64_t tables[4];  /* a Bloom filter of the objects whose tables its list refers to */
};

/* Whose entry it uses until it has one, and who uses its own. All are current. See forks.c. */
struct image_loan {
	struct image *lender;
	struct image *borrowers;
	struct image *prev, *next; /* among the lender's borrowers */
};

struct image {
	UT_hash_handle hh;
	struct {
		struct image *prev, *next;
	} links[IMAGE_LISTS];
	struct processes *processes;
	uint32_t references;
	uint32_t walks; /* in progress: they keep former spans from being forgotten */

	uint32_t pid;
	char *executable, *cgroup; /* NULL if unknown */
	struct file_view *view;
	uint64_t watchers[WATCHER_WORDS]; /* a bit for each session */

	struct image_life life;
	struct image_mappings maps;
	struct image_scan scan;
	struct image_jit jit;
	struct image_bpf bpf;
	struct provisional *provisionals; /* see provisional.h */
	struct image_loan loan;
};

struct processes {
	struct processes_context context;
	struct sideband *sideband; /* NULL while stopped */
	struct modules modules;
	struct watched_files watched_files;
	struct image *by_pid;
	struct image *lists[IMAGE_LISTS];
	size_t list_sizes[IMAGE_LISTS];
	struct timer publisher;
	struct timer resumer; /* for the resting images, and those that did not fit in a turn */
	struct timer retry;
	uint64_t retries; /* calls of processes_retry() */
	uint64_t ticks;
	uint64_t cache_seed;
	size_t provisional_bytes; /* of the symbol records that wait for their modules */
	uint64_t resyncs;
};

struct image *image_ref(struct image *image);
void image_unref(struct image *image);

bool image_is_listed(const struct image *image, enum image_list list);
void image_list_add(struct image *image, enum image_list list);
void image_list_remove(struct image *image, enum image_list list);

#define FOR_EACH_IMAGE(image, processes, list)                           \
	for (struct image *image = (processes)->lists[list], *following; \
	     image && (following = image->links[list].next, true); image = following)

bool image_is_watched(const struct image *image);

/* The current image of a pid, or NULL. */
struct image *images_find(const struct processes *processes, uint32_t pid);

/* The same, but a pid that is new to us gets an empty image. */
struct image *images_get(struct processes *processes, uint32_t pid, uint64_t known_ns);

/* The image that its pid had at a time: this one, an older one or NULL. Takes NULL. */
struct image *image_at(struct image *image, uint64_t time_ns);

/* Makes an empty image the current one of its pid. Returns NULL if out of memory. */
struct image *images_add(struct processes *processes, uint32_t pid, uint64_t born_ns,
			 struct file_view *parent_view);

/* Takes a current image out of the table, with those before it. */
void images_remove(struct image *image);

/* In scan.c. Both return -EINPROGRESS while /proc is being read, and else 0. */
int image_scan_if_needed(struct image *image);
int image_rescan(struct image *image);
/* For an image that lost records have ended before it was scanned. It may leave `out` as it is. */
int image_find_in_later_scan(struct image *image, uint64_t address, struct region **out);

/* In code.c. Returns a `state` of struct mapping, and sets `loading` if it is not final. */
uint32_t region_state(struct image *image, struct region *region, uint32_t *pool_offset,
		      bool *loading);

/* How many of its files may be loading ahead of need, so that others' don't queue behind them. */
size_t image_load_limit(const struct image *image);

/* As region_open(). */
int image_open_region(struct image *image, struct region *region);

/* Whether the module has a runtime that the configuration allows. Takes NULL. */
bool processes_allow_runtime(const struct processes *processes, const struct module *module);

/* The module's runtime in that case, or else NULL. */
const struct runtime_info *allowed_runtime(const struct image *image, const struct module *module);

/*
 * In snapshot_vmas.c. Chooses between the region that we know at an address and the VMA that BPF
 * has seen there. Either may be NULL, and so may the result.
 */
struct region *image_choose_region(struct image *image, struct region *known,
				   const struct code_range *seen, uint64_t time_ns);

/* In jit_code.c. Returns false if it must wait for a file, and has made no earlier choice. */
bool image_choose_owner(struct image *image);

/* As far as can be told, since it may not be open yet. */
bool region_may_be_jit_code(const struct region *region);

/* After the choice, for a region that has been opened. The module may be NULL, and is borrowed. */
bool region_is_jit_code(const struct image *image, const struct region *region);
struct module *region_module(struct image *image, const struct region *region);

/* In forks.c. */
void image_borrow(struct image *child, struct image *parent);
void image_stop_borrowing(struct image *image);
/* Call it before the published list of mappings changes or goes. It indexes the borrowers. */
void image_stop_lending(struct image *image);
/* For a child whose stack was deferred, so that the next child's are not. */
void image_index_lender(const struct image *image);

/* In publish.c. */
void image_index(struct image *image);
void image_changed(struct image *image);
/* The same for a change that can't affect who owns its JIT code. */
void image_republish(struct image *image);
bool image_may_use_table(const struct image *image, const struct object *object);
void image_withdraw(struct image *image);
void publish_dirty(struct timer *timer);
void publish_resume(struct timer *timer);
