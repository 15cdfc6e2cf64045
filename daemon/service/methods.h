/* The inside of the service: its parts, its sessions and the methods of io.stackd. */
#pragma once

#include "daemon/bpf/entries.h"
#include "daemon/process/procfs.h"
#include "daemon/varlink/server.h"
#include "daemon/service/admission.h"
#include "daemon/service/service.h"
#include "daemon/stacks/resolver.h"

struct service {
	sd_event *event;
	const struct config *config;
	struct jobs *jobs;
	struct kernel *kernel;
	struct entries entries;
	struct table_pool *table_pool;
	struct objects *objects;
	struct kernel_symbols *kernel_symbols;
	struct processes *processes;
	struct resolver *resolver;
	struct server *server;

	struct session *sessions[MAX_SESSIONS];
	struct entry_request *loading;
	struct task_walker *idle_walker;
	size_t clients;		      /* sessions that have not begun to close */
	struct timer tick;	      /* runs only while there are clients */
	json_object *closed_counters; /* the sums over the sessions that have ended */
	uint64_t sessions_opened;
	uint64_t last_session_end_ns;
};

/* It lives from Open until its connection has closed and its jobs are done. */
struct session {
	struct service *service;
	struct connection *connection; /* NULL once that has closed */
	uint32_t index;
	struct ucred peer;
	char comm[16];
	bool open;
	bool busy; /* a job of its is running; a connection makes one call at a time */

	struct job job; /* opens and closes `maps` */
	struct session_maps_settings settings;
	struct session_options options;
	struct admission admission;
	int error, hook_error;
	struct session_maps maps;
	struct id_tracker tracker;

	struct served_entry *entries;
	size_t entry_count;
	struct watch *watch; /* the call that waits for processes to be indexed */
	struct thread_listing *threads;
};

/* In service.c. The first client starts all following and hooks, and the last one ends them. */
int service_add_client(struct service *service);
void service_remove_client(struct service *service);

/* In session.c. Returns the connection's session, or answers the call with an error. */
struct session *session_of(struct connection *connection);
void session_submit(struct session *session, struct job *job);
/* For such a job's `done`. Returns false if the connection has closed and ended the session. */
bool session_resume(struct session *session);
void session_connection_closed(void *ctx, struct connection *connection);
void method_open(void *ctx, struct connection *connection, json_object *parameters);
void method_forget(void *ctx, struct connection *connection, json_object *parameters);
void method_flush(void *ctx, struct connection *connection, json_object *parameters);

/* In get_entry.c. */
void method_get_entry(void *ctx, struct connection *connection, json_object *parameters);
void session_release_entries(struct session *session);

/* The descriptors are the connection's, or -1. With none, all processes are meant. */
struct process_scope {
	int pidfd, cgroup, file;
	bool is_alone; /* without the process's descendants */
	/* May take the list. If this is set, nothing is watched and no reply is sent. */
	void (*then)(struct session *session, struct pid_list *indexed);
};

/* In watch.c. The first answers the call if it fails. */
void session_index_processes(struct session *session, const struct process_scope *scope);
void method_watch(void *ctx, struct connection *connection, json_object *parameters);
void session_check_watch(struct session *session);
void session_release_watch(struct session *session);

/* In threads.c. */
void method_get_threads(void *ctx, struct connection *connection, json_object *parameters);
void session_release_threads(struct session *session);

/* In status.c. */
void method_get_counters(void *ctx, struct connection *connection, json_object *parameters);
void method_get_maps(void *ctx, struct connection *connection, json_object *parameters);
void method_get_status(void *ctx, struct connection *connection, json_object *parameters);
void session_add_counters(const struct session *session, json_object *sums);

static inline void json_add_number(json_object *object, const char *name, uint64_t value)
{
	json_object_object_add(object, name, json_object_new_int64((int64_t)value));
}
