/*
 * What the daemon knows of processes, and what it tells the BPF programs about them.
 *
 * While clients are connected it tracks every process's executable mappings from perf's records,
 * without touching the process. It indexes a process (reads /proc, opens its files, has their
 * tables built and publishes its mappings) only once a stack from it arrives or a client watches
 * it.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/bpf/table_pool.h"
#include "daemon/process/module.h"
#include "daemon/process/snapshot_vmas.h"
#include "daemon/ksyms/kernel_symbols.h"
#include "daemon/unwind/host_walk.h"
#include "daemon/process/watched_files.h"

struct processes;

/* One program's run in one process: from a fork or an exec to the next exec or the exit. */
struct image;

struct processes_context {
	sd_event *event;
	struct jobs *jobs;
	struct kernel *kernel;
	struct table_pool *table_pool;
	struct objects *objects;
	struct kernel_symbols *kernel_symbols;
	const struct config *config;
	/* Something that was pending may be ready. */
	void (*progressed)(void *ctx);
	/* A BPF program has gone, and another may come to have its addresses. */
	void (*kernel_code_removed)(void *ctx, uint64_t start, uint64_t end);
	void *ctx;
};

int processes_new(const struct processes_context *context, struct processes **out);

/* After processes_stop() and jobs_free(). */
void processes_free(struct processes *processes);

void processes_configure(struct processes *processes, const struct config *config);

/* Starts following, for the first client. Stopping forgets every process. */
int processes_start(struct processes *processes);
void processes_stop(struct processes *processes);

/* Reads perf's records up to a time. */
void processes_catch_up(struct processes *processes, uint64_t time_ns);

/* Forgets what ended before `horizon_ns`, a time before which no stack is still to come. */
void processes_tick(struct processes *processes, uint64_t horizon_ns);

/* For the hooks of the objects and the table pool. `ctx` is the struct processes. */
void processes_retry(void *ctx);
void processes_evicting(struct processes *processes, const struct object *object);

struct module *processes_module(const struct processes *processes, uint32_t number);

/*
 * The file of one of the RUNTIMES_PER_PROCESS runtimes of an indexed process, unless there is none
 * or it is refused. `process` lasts until the event loop's next turn.
 */
const struct module *processes_runtime(const struct processes *processes, uint32_t pid,
				       size_t index, struct runtime_process *process);

/*
 * For a stack that BPF could not walk: indexes the process, and returns the image that it ran at
 * the time, to be given back with image_end_walk(). Returns NULL if that is unknown.
 */
struct image *processes_begin_walk(struct processes *processes, uint32_t pid, uint64_t time_ns);
void image_end_walk(struct image *image);

/* Returns 0 if the image can be walked, -EINPROGRESS, or -EPERM if it is excluded. */
int image_prepare(struct image *image);

/* Corrects the image by a snapshot's VMAs, since perf has no record for mremap(). */
void image_take_snapshot_vmas(struct image *image, const struct snapshot_vmas *vmas,
			      uint64_t time_ns);

/* As `find` of struct host_source, for a snapshot with these VMAs and this time. */
int image_find_code(struct image *image, const struct snapshot_vmas *vmas, uint64_t pc,
		    uint64_t time_ns, bool want_full, struct host_code *out);

/* Fills the request's `files` and `spans`, which start as zeros. */
void image_describe_code(const struct image *image, struct jit_code_request *request);

/* Indexes a process and its future children for the session with this index. */
int processes_watch(struct processes *processes, uint32_t pid, uint32_t session);

/* Indexes a process, but not its children. */
int processes_index(struct processes *processes, uint32_t pid);

/* Indexes each process that maps the file from now on. See watched_files_add(). */
int processes_watch_file(struct processes *processes, struct watched_file *file);

void processes_unwatch(struct processes *processes, uint32_t session);

/* Whether nothing is left to do for a watched process, but for code mapped after `until_ns`. */
bool processes_is_indexed(const struct processes *processes, uint32_t pid, uint64_t until_ns);

struct process_status {
	uint32_t pid;
	const char *executable;
	size_t mappings;
	bool watched;
};

/* Visits the indexed processes. */
void processes_list(const struct processes *processes,
		    void (*visit)(void *ctx, const struct process_status *status), void *ctx);

/* As objects_metrics(). */
void processes_metrics(const struct processes *processes, metric_fn *visit, void *ctx);
