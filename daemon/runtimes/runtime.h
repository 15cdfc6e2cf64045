/* What the daemon knows of each runtime, and what the code that names their frames may use. */
#pragma once

#include <stackd/stack.h>

#include "bpf/abi/capture.h"
#include "daemon/cache/object.h"
#include "daemon/worker/protocol/inspection.h"

struct runtime {
	/* For rules in the configuration: that of its frame kind. NULL if this build lacks it. */
	const char *name;
	enum stackd_frame_kind kind;
	uint32_t traits; /* see bpf/abi/runtime_list.h */
};

/* Returns NULL for RUNTIME_NONE and for any number that is not a runtime's. */
const struct runtime *runtime_by_number(uint32_t number);

struct runtime_context {
	sd_event *event;
	struct objects *objects;
	/* A name that was pending may be ready. */
	void (*progressed)(void *ctx);
	/* A mapped file has been opened, or a runtime that was starting has been looked at. */
	void (*retry)(void *ctx);
	void *ctx;
};

/* The process whose generated code a runtime names. */
struct runtime_process {
	uint32_t pid;
	uint64_t started_ns; /* its fork or exec, or 0 if we didn't see that */
	struct file_view *view;
	char *jitdump_path; /* of the latest that it has mapped, or NULL */
	uint64_t jitdump_inode;
	const char *runtime_path; /* of the file that owns the code, or NULL */
};

/* One runtime in one file or process. It is embedded in its owner, and outlives what names it. */
struct runtime_instance {
	const struct runtime_context *context;
	const struct runtime_info *info;
	uint64_t bias;			       /* of the runtime's file */
	const struct runtime_process *process; /* NULL for a file */

	/* Has BPF send all symbol records again, and give the frames of generated code new ids. */
	void (*invalidate)(struct runtime_instance *instance);
	/* Gives BPF the info's `data` as the worker prepared it, unless that has refused. */
	void (*prepared)(struct runtime_instance *instance, const struct inspect_reply *reply);
};
