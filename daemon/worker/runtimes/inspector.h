/*
 * An inspector is how a runtime names its frames, from its symbol records and from its process's
 * memory.
 *
 * These run some time after the event. The process may have changed, so they verify the frame's
 * tag, or it may have exited. What has to survive that comes in a record.
 */
#pragma once

#include "bpf/abi/capture.h"
#include "daemon/base/bytes.h"
#include "daemon/base/names.h"
#include "daemon/worker/protocol/inspection.h"
#include "daemon/worker/runtimes/memory.h"
#include "daemon/worker/runtimes/reader.h"
#include "daemon/worker/runtimes/roster.h"

/* It is borrowed, and open until the inspector returns. */
struct given_file {
	int fd;
	bool unsettled; /* written so lately that a further write could leave the same stamp */
};

struct inspected_process {
	const struct runtime_reader *reader;
	const struct runtime_info *info; /* lasts until `close`, and shows what `prepare` wrote */
	uint64_t bias;			 /* of the runtime's file */
	/*
	 * For `name` and `list_threads`: a file as the process would open it. The worker can open
	 * nothing, so at first this gives -EINPROGRESS, which they must return. They are then asked
	 * again.
	 */
	int (*find_file)(void *ctx, const char *path, struct given_file *out);
	void *ctx;
};

/* From `name`: the names hold for now, but a later record may give better ones. */
#define INSPECTOR_MAY_IMPROVE 1

struct inspector {
	/* Returns its state, or NULL if out of memory. */
	void *(*open)(const struct inspected_process *process);

	/*
	 * For RUNTIME_PREPARES. Completes `info->data` for BPF, which until then makes no live step
	 * and collects nothing. Returns 0, or -EAGAIN while the runtime is starting, or -ENOTSUP
	 * for one that is refused after all. It may write `info->version` to tell users which.
	 */
	int (*prepare)(void *state, const struct memory *memory, struct runtime_info *info);

	/* Optional. Takes what collect_send_record() sent, before any frame that came after it. */
	void (*take_record)(void *state, const struct memory *memory, struct bytes record);

	/*
	 * Optional. Whether it has dropped records since it was last asked. BPF then resends all.
	 */
	bool (*has_dropped)(void *state);

	/*
	 * Returns 0 with the result of object_names_copy(), or -ENOENT. The daemon keeps names by
	 * the frame's `ip`, `flags` and `lines`. After a failure a later stack asks again.
	 */
	int (*name)(void *state, const struct memory *memory, const struct runtime_frame *frame,
		    const struct object_names **out);

	/*
	 * If the recogniser has set `lists_threads`. Gives the roster the whole names of the
	 * process's threads, and the tasks that are on none of them. The process runs on meanwhile.
	 * Whatever the runtime's other traits, this has the memory, and a state of its own that has
	 * been opened and prepared for this one list. An error tells the client that the list is
	 * not whole.
	 */
	int (*list_threads)(void *state, const struct memory *memory,
			    const struct inspected_process *process, struct roster *roster);

	/* The bytes that the state holds. They count against the daemon's memory budget. */
	size_t (*size)(const void *state);

	void (*close)(void *state);
};

/* For `has_dropped`. Reads a flag and clears it. */
static inline bool take_flag(bool *flag)
{
	bool was_set = *flag;

	*flag = false;
	return was_set;
}
