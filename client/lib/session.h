/*
 * struct stackd, and how threads share it.
 *
 * One lock guards everything, and is dropped for every wait and every callback. No thread has a
 * special role: whichever is in the library reads the socket and the ring, and wakes the others.
 *
 * Binding, watching and recovering take several waits each, so they also hold the setup lock, which
 * lasts across waits. Only its holder replaces `control` and `remote` or changes `bindings` and
 * `watches`, and it may read those without the main lock.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "client/lib/remote.h"
#include "proto/pace.h"

/* Loading an entry and indexing a process take the daemon this much longer than other calls. */
#define SLOW_CALL_FACTOR 6

struct stackd {
	struct stackd_opts opts; /* owns `socket_path` */
	pthread_mutex_t lock;
	struct waiter *waiters;
	bool setup_locked;
	bool closing;

	struct control *control; /* NULL between daemons */
	struct remote *remote;	 /* NULL until Open is answered */
	struct binding *bindings;
	struct watch *watches;
	struct inbox inbox;
	uint64_t drained;      /* bytes ever read from a ring */
	uint64_t flushed;      /* `drained` at the last Flush */
	uint64_t flushed_turn; /* the store's `next_turn` then */

	struct call *forget_call; /* the latest */
	bool forget_stalled;	  /* a wait for it has run out, so the next would too */

	int epoll_fd; /* stackd_fd() */
	int ready_fd; /* in it, and readable while the inbox has work */
	int timer_fd; /* in it, for `retry_at` where there is no thread */
	bool ready;
	bool dispatching;
	pthread_t dispatcher;
	struct pace pace;
	uint64_t pause_until; /* for a stackd_poll() that may wait */

	pthread_t thread;
	bool has_thread;
	uint64_t retry_at; /* when to try again to connect or bind */
	int retry_ms;
	struct stackd_counters past; /* from earlier daemons and bindings */
};

/* session.c */

/* Checks and copies the options, which may be NULL. */
int session_new(const struct stackd_opts *opts, struct stackd **out);
void session_free(struct stackd *sd);

/* Holds the lock to the end of the block. */
#define SESSION_LOCK(sd) \
	__attribute__((unused)) CLEANUP(session_unlockp) struct stackd *locked = session_lock(sd)

struct stackd *session_lock(struct stackd *sd);
void session_unlock(struct stackd *sd);
DEFINE_CLEANUP(struct stackd *, session_unlock)

/* Everything below needs the lock. */

enum wake {
	WAKE_CONTROL = 1 << 0, /* the socket or the setup lock */
	WAKE_RECORDS = 1 << 1, /* the ring or the inbox */
	WAKE_ANY = WAKE_CONTROL | WAKE_RECORDS,
};

void session_wake(struct stackd *sd, enum wake cause);

/* Sleeps until something may have changed. Returns 0, -EINTR, or -ETIMEDOUT if it is too late. */
int session_wait(struct stackd *sd, enum wake causes, uint64_t deadline);

void session_lock_setup(struct stackd *sd);
void session_unlock_setup(struct stackd *sd);

/* Whether this thread is in one of stackd_poll()'s callbacks. */
bool session_in_callback(const struct stackd *sd);

/* Whether stackd_poll() would return at once. */
bool session_has_work(struct stackd *sd);

/* Whether a daemon serves the session, as far as is known. */
bool session_is_live(const struct stackd *sd);

/* As store_find(), but it knows of every id that a BPF call has returned. */
enum id_state session_find(struct stackd *sd, long id, const struct stackd_stack **stack);

/* Neither waits. The second returns whether the ring was at least a quarter full. */
void session_read_socket(struct stackd *sd);
bool session_read_ring(struct stackd *sd);

/* Sends Flush if the ring has gained room since the last one, or new batched stacks are due. */
void session_flush(struct stackd *sd);

/* Makes a call and waits for its result. `out` may be NULL. */
int session_call(struct stackd *sd, struct request request, int64_t timeout_ms, struct call **out);

/* recovery.c */

/* Connects and opens the session, going on from any earlier ids. Needs the setup lock. */
int recovery_open(struct stackd *sd);
void recovery_close(struct stackd *sd);
int recovery_start_thread(struct stackd *sd);

/* Reads the socket and the ring and, where there is no thread, recovers. */
void recovery_step(struct stackd *sd);

/* Waits for anything, or until it is time for recovery_step() to try again. */
int recovery_wait(struct stackd *sd, uint64_t deadline);

/* Takes the setup lock if a daemon serves the session, and otherwise explains why none does. */
int recovery_lock_live_setup(struct stackd *sd);

/* forget.c */

/* Sends the ids that wait to be given back. Less than a batch waits for the last one's answer. */
void forget_send(struct stackd *sd);

/* Sends them all, so that the daemon takes them back before it answers the next request. */
void forget_flush(struct stackd *sd);

/* counters.c */

int counters_fetch(struct stackd *sd, int64_t timeout_ms);

/* Adds what the present daemon has counted. */
void counters_add_remote(const struct stackd *sd, struct stackd_counters *sum);

/* watch.c */

/* Both return a descriptor, and need no lock. */
int watch_open_process(pid_t pid);
int watch_open_cgroup(const char *path, struct stat *directory);

/* Asks a new daemon for the same watches, without waiting for it to index them. */
void watches_restore(struct stackd *sd);
void watches_free(struct stackd *sd);
