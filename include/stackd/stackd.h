/*
 * libstackd: connects a BPF object that uses stackd.bpf.h to the daemon, and turns the ids that
 * its programs get into named stacks.
 *
 *	struct stackd *sd = stackd_connect(NULL);
 *	stackd_bind(sd, skel->obj);
 *	...
 *	const struct stackd_stack *st = stackd_lookup(sd, id, 1000);
 *
 * A function returns a pointer or NULL with errno set, or an int that is a negative errno on
 * failure. The library never logs: stackd_last_error() has the cause in words. Every function
 * but stackd_close() may be called from several threads at once. A session does not survive fork().
 *
 * Structures that the caller fills start with their size. Structures that the library hands out
 * grow at their end, so never copy or allocate one.
 */
#ifndef STACKD_H
#define STACKD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "abi.h"
#include "bind.h" /* stackd_prepare() and stackd_bind() */
#include "stack.h"

#ifdef __cplusplus
extern "C" {
#endif

#define STACKD_DEFAULT_SOCKET "/run/stackd/stackd.sock"

struct stackd;

/* Strings are NULL where unknown. They come from traced processes and may hold any bytes. */
struct stackd_frame {
	enum stackd_frame_kind kind;
	bool inlined;  /* inlined into the next frame, with which it shares `ip` */
	bool guessed;  /* found by frame pointer without CFI, or an uncertain inlined call */
	uint16_t word; /* the index of the word of stackd_get_stack() that stands for the frame */
	uint32_t line;
	uint64_t ip;	  /* run-time address; a return address in all frames but the leaf */
	uint64_t address; /* the same as an ELF virtual address in `module` */
	uint64_t offset;  /* from the start of `function` */
	const char *function;
	const char *module;
	const char *build_id; /* hexadecimal */
	const char *file;
};

struct stackd_label {
	const char *key;
	const char *value;
};

/* A runtime whose frames stackd can't read. The strings may hold any bytes. */
struct stackd_refusal {
	const char *program; /* the path of the process's executable, or else of the runtime */
	const char *runtime; /* such as "Python" or "Bun" */
	const char *version; /* NULL if unknown */
	bool suspected;	     /* the file only seems to hold that runtime */
};

struct stackd_stack {
	int id;
	int canonical_id; /* equal for equal stacks: merge by this */
	enum stackd_end end;
	bool labels_cut; /* a label was left out or shortened */
	size_t frame_count;
	size_t label_count;
};

/* From stackd_emit(). `pid` and `tid` are in the client's pid namespace, or 0 outside it. */
struct stackd_event {
	int stack_id;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint64_t cgroup_id;
	uint64_t value;
	char comm[16];
};

struct stackd_loss {
	enum stackd_loss_kind kind;
	enum stackd_loss_cause cause;
	int first_id; /* of `count` consecutive ids; 0 for events */
	uint64_t count;
};

/* Zero means the default in every field. */
struct stackd_opts {
	size_t sz;
	const char *socket_path; /* default: $STACKD_SOCKET, then STACKD_DEFAULT_SOCKET */
	uint32_t max_depth;	 /* frames of a stack; default and most: 1,536 */
	uint32_t max_stacks;	 /* ids held at once; default: 65,536 */
	uint32_t ring_size;	 /* bytes, a power of two from 1 MiB; default: 4 MiB */
	uint32_t timeout_ms;	 /* for an answer; default: 20,000; bind and watch get 6 times it */
	bool lines;		 /* add source lines and inlined frames */
	/*
	 * The library keeps one thread, mostly asleep, that empties the ring and binds again after
	 * the daemon restarts. With this set there is none: that happens inside the other calls,
	 * which can then overrun their timeout while they bind.
	 */
	bool no_thread;
	/*
	 * Called only from stackd_poll(), with arguments that last for the call. They may use the
	 * library, except to poll or close. Events keep their order, and each comes once its stack
	 * is resolved or lost. But once ring_size / 32 events wait behind an unresolved stack,
	 * those of other stacks go ahead, so that none is lost.
	 */
	void (*on_stack)(void *ctx, const struct stackd_stack *stack);
	void (*on_event)(void *ctx, const struct stackd_event *event);
	void (*on_loss)(void *ctx, const struct stackd_loss *loss);
	void *ctx;
	/*
	 * For a tool that reports later, such as a profiler. Stacks may come up to a second
	 * late unless a lookup or sync waits for them, and cost several times less CPU time.
	 */
	bool batched;
	/*
	 * For a tool that keeps what it needs from on_stack. The library then drops each stack
	 * after that call, and lookups give ENOENT. The id stays held until it is forgotten.
	 */
	bool no_lookup __attribute__((aligned(8))); /* past the padding of an older structure */
};

/* Every call in BPF adds to `ids` or to one of the failures. */
struct stackd_counters {
	size_t sz;
	uint64_t ids;		  /* calls that returned an id */
	uint64_t no_stack;	  /* -EFAULT */
	uint64_t bad_flags;	  /* -EINVAL */
	uint64_t not_connected;	  /* -ENOTCONN */
	uint64_t bad_version;	  /* -EPROTO */
	uint64_t busy;		  /* -EBUSY */
	uint64_t snapshot_budget; /* -EAGAIN */
	uint64_t ring_full;	  /* -ENOMEM */
	uint64_t max_stacks;	  /* -ENOSPC */
	uint64_t new_stacks;	  /* distinct ids given out */
	uint64_t deferred;	  /* of those, walks that the daemon had to finish */
	uint64_t resolved;	  /* of those, delivered */
	uint64_t incomplete;	  /* of those delivered, not STACKD_END_COMPLETE */
	uint64_t lost_stacks;
	uint64_t events;
	uint64_t lost_events;
	uint64_t reconnects;
};

/* Opens a session. `opts` may be NULL. */
STACKD_API struct stackd *stackd_connect(const struct stackd_opts *opts);

/* Unbinds and ends the session. Stacks that were looked up stay valid until put. Takes NULL. */
STACKD_API void stackd_close(struct stackd *sd);

/* Why this thread's last failed call failed, and what to do about it. Never NULL. */
STACKD_API const char *stackd_last_error(void);

/*
 * stackd_bind() for any loader: connects one loaded program to the session, now and after each
 * restart of the daemon. Call it for each program that calls stackd; any other gives -ENOENT. The
 * library keeps its own descriptors, so the caller may close all of its own.
 *
 * It opens the program's maps by their ids, for which the kernel wants CAP_SYS_ADMIN. The second
 * function needs no more privilege than stackd_bind(). Pass it the descriptors of all the object's
 * maps, in any order, and it picks those that it needs.
 */
STACKD_API int stackd_bind_program(struct stackd *sd, int program_fd);
STACKD_API int stackd_bind_program_maps(struct stackd *sd, int program_fd, const int *map_fds,
					size_t count);

/*
 * Lets go of a program, which otherwise stays in memory until stackd_close(). Its calls give
 * -ENOTCONN once no bound program shares its STACKD_MAP.
 */
STACKD_API int stackd_unbind_program(struct stackd *sd, int program_fd);

/*
 * Indexes a process of the caller's pid namespace, or every process of a cgroup v2 directory,
 * with their present and future children, so that each stack has one id from the start. Returns
 * once the present ones are indexed. Watching survives exec.
 */
STACKD_API int stackd_watch_pid(struct stackd *sd, pid_t pid);
STACKD_API int stackd_watch_cgroup(struct stackd *sd, const char *path);

/*
 * For a uprobe in every process: indexes those that have mapped code from a program or library, and
 * each further one as it does. Returns once the present ones are indexed.
 */
STACKD_API int stackd_watch_file(struct stackd *sd, const char *path);

/* Set one of `pid`, `cgroup` and `all`. */
struct stackd_threads_opts {
	size_t sz;
	uint64_t flags;	    /* as for stackd_get_stackid(), so 0 gives only the kernel's frames */
	const char *cgroup; /* a cgroup v2 directory, with those below it */
	pid_t pid;	    /* a process of the caller's pid namespace */
	bool descendants;   /* of that process too */
	bool all;	    /* every process of the caller's pid namespace */
	/* Takes no sample of a thread that is on a CPU, which then has the id -ESTALE. */
	bool only_waiting;
	/*
	 * Asks the runtimes that can for their threads' whole names, and for their tasks: whatever
	 * has a stack but waits on no thread, as a parked goroutine does. `flags` don't apply to
	 * those.
	 */
	bool ask_runtimes;
};

struct stackd_thread {
	/*
	 * `stack_id` is an id of this session, or a negative errno as from stackd_get_stackid(). It
	 * is -EFAULT for a zombie. `time_ns` is a moment at which the thread had that stack and
	 * state, `cpu` is where it last ran, and `value` is 0.
	 */
	struct stackd_event event;
	const char
		*name; /* the runtime's, or else the comm; like the next, it may hold any bytes */
	const char *kind;    /* "thread", or the runtime's word for a task, whose `tid` is 0 */
	const char *waiting; /* what a task waits for, or NULL */
	uint64_t task_id;    /* the runtime's number for a task */
	char state; /* as in /proc/PID/stat: R (also if it waits for a CPU), S, D, T, t, Z, I */
};

/* The argument lasts for the call. Returning anything but 0 ends the list with that result. */
typedef int stackd_thread_fn(void *ctx, const struct stackd_thread *thread);

/*
 * Takes the stack of every thread of some processes, running or not, and then calls `visit` for
 * each, process by process. `visit` may use the library. No thread is stopped or signalled, so the
 * stacks are of different moments, and a thread that ends meanwhile is left out.
 *
 * The ids are like any others of the session. So a tool that measures waits can attach its programs
 * and then call this with their flags and `only_waiting`, for the waits that have begun already.
 * The processes are indexed first, but not watched. A thread then takes tens of microseconds.
 *
 * It needs no bound program, but the privilege to load one: CAP_BPF and CAP_PERFMON.
 */
STACKD_API int stackd_threads(struct stackd *sd, const struct stackd_threads_opts *opts,
			      stackd_thread_fn *visit, void *ctx);

/*
 * Returns a reference to the stack, waiting up to `timeout_ms` (-1: for ever). Fails at once with
 * ENOENT for an id that is invalid, lost or forgotten, and with ETIMEDOUT for one still pending.
 */
STACKD_API const struct stackd_stack *stackd_lookup(struct stackd *sd, long id, int timeout_ms);

/*
 * The same for a tagged word of stackd_get_stack(); any other gives EINVAL. The word stands for
 * `count` frames of the stack from `first` on. That is one frame, unless the word is for the whole
 * stack, or naming has found inlined frames or a gap there. `first` and `count` may be NULL.
 */
STACKD_API const struct stackd_stack *
stackd_lookup_word(struct stackd *sd, uint64_t word, int timeout_ms, size_t *first, size_t *count);

/* Takes and drops a reference. Both take NULL. */
STACKD_API const struct stackd_stack *stackd_stack_get(const struct stackd_stack *stack);
STACKD_API void stackd_stack_put(const struct stackd_stack *stack);

/* Frames come leaf first. Both return NULL past the last one. */
STACKD_API const struct stackd_frame *stackd_stack_frame(const struct stackd_stack *stack,
							 size_t index);
STACKD_API const struct stackd_label *stackd_stack_label(const struct stackd_stack *stack,
							 size_t index);

/* The runtime whose frames the stack may lack because stackd has refused it, or NULL. */
STACKD_API const struct stackd_refusal *stackd_stack_refusal(const struct stackd_stack *stack);

/* Zero means the default in every field. */
struct stackd_print_opts {
	size_t sz;
	const char *before; /* each frame; default: a tab */
	const char *after;  /* each frame; default: a newline */
	bool root_first;
	bool details; /* also the address, the offset, the module and any source line */
	/* Leave out "[guessed]" and "[incomplete: ...]". */
	bool no_marks __attribute__((aligned(8))); /* past the padding of an older structure */
};

/*
 * Looks a stack up like stackd_lookup(), and writes its frames' names, "[unknown]" for those with
 * none. A guessed frame ends in " [guessed]". A stack that is not complete has "[incomplete:
 * REASON]" as one more frame, beyond its outermost. If the lookup fails it writes nothing. `opts`
 * may be NULL.
 *
 * A name can't disturb a terminal or pose as several frames: a backslash, a semicolon and whatever
 * the program's locale can't print become \xNN.
 */
STACKD_API int stackd_print(struct stackd *sd, long id, int timeout_ms, FILE *out,
			    const struct stackd_print_opts *opts);

/*
 * Gives an id back, to make room under `max_stacks`. A moment later its stack, if it recurs, gets a
 * new one. The id may be pending, lost or forgotten already; ENOENT means it was never given out.
 * Ids travel in batches, so this does not wait for the daemon unless `max_stacks` is under 64.
 *
 * After 2^31 ids, those that were given back come round again. That is at least a billion ids
 * after they were given back, and never while they are the `canonical_id` of a stack that is held.
 */
STACKD_API int stackd_forget(struct stackd *sd, long id);

/*
 * Waits up to `timeout_ms` for records, runs the callbacks and returns how many records came since
 * the last poll. Of the calls that wait, only this one fails with EINTR when a signal is caught.
 * In a flood it lets records gather for up to a millisecond, unless the timeout is 0.
 */
STACKD_API int stackd_poll(struct stackd *sd, int timeout_ms);

/* Readable when stackd_poll() has work. It stays the same for the life of the session. */
STACKD_API int stackd_fd(struct stackd *sd);

/*
 * Waits until every id given out so far is resolved or lost, so that one more stackd_poll()
 * delivers everything. After ETIMEDOUT those ids are still pending, and events wait for them.
 */
STACKD_API int stackd_sync(struct stackd *sd, int timeout_ms);

/*
 * Call this after detaching the programs. It waits like stackd_sync(), but when the time is up it
 * counts the pending ids as lost, with the cause STACKD_LOSS_TIMED_OUT, and returns 0. One more
 * stackd_poll() then passes every event to on_event, with or without a stack, or counts it to
 * on_loss. That needs no answer from the daemon. The session stays usable.
 */
STACKD_API int stackd_finish(struct stackd *sd, int timeout_ms);

/*
 * Fills as much of `counters` as its `sz` covers. They add up over restarts, but when a daemon
 * ends, the repeated stacks and failures that it counted since the last call are lost.
 *
 * Once this has succeeded, no BPF call that begins returns an id that was resolved and forgotten.
 */
STACKD_API int stackd_counters(struct stackd *sd, struct stackd_counters *counters);

/* The daemon's status as a JSON object, to be freed. It opens no session. `opts` may be NULL. */
STACKD_API char *stackd_status(const struct stackd_opts *opts);

/* Names as stackctl prints them, or "unknown" for a value from a later release. */
STACKD_API const char *stackd_end_name(enum stackd_end end);
STACKD_API const char *stackd_frame_kind_name(enum stackd_frame_kind kind);
STACKD_API const char *stackd_loss_cause_name(enum stackd_loss_cause cause);

#ifdef __cplusplus
}
#endif

#endif
