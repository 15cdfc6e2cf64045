/* A session's life, and the calls about its ids. */
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/base/proc_file.h"
#include "daemon/service/methods.h"
#include "daemon/service/self_test.h"
#include "diagnosis/limit.h"

#define DEFAULT_MAX_STACKS 65536
#define DEFAULT_RING_SIZE (4 * MIB)
#define MIN_RING_SIZE (1 * MIB)
#define MAX_RING_SIZE (256 * MIB)
#define MAX_FIRST_ID (1LL << 53)

_Static_assert(MIN_RING_SIZE >= 2ULL * RECORD_MAX_SIZE, "the largest record fits");

struct session *session_of(struct connection *connection)
{
	struct session *session = connection_userdata(connection);

	if (!session)
		connection_fail(connection, "NoSession", -ENOTCONN,
				"this connection has no session; call io.stackd.Open first");
	return session;
}

static void close_maps(struct job *job)
{
	struct session *session = CONTAINER_OF(job, struct session, job);

	session_maps_close(&session->maps);
	kernel_sync_hook(session->service->kernel);
	kernel_sync_page_slots(session->service->kernel);
}

static void maps_closed(struct job *job)
{
	struct session *session = CONTAINER_OF(job, struct session, job);

	session->service->sessions[session->index] = NULL;
	free(session);
}

/* Call this once the connection has closed and no job is running. */
static void end_session(struct session *session)
{
	struct service *service = session->service;

	if (session->open) {
		service->last_session_end_ns = now_ns();
		session_maps_shut(&session->maps);
		session_add_counters(session, service->closed_counters);
		resolver_remove_session(service->resolver, &session->tracker);
		processes_unwatch(service->processes, session->index);
		log_debug("session %u of %s[%d] closed", session->index, session->comm,
			  session->peer.pid);
	}
	session->open = false;
	session_release_watch(session);
	session_release_threads(session);
	session_release_entries(session);
	id_tracker_release(&session->tracker);
	service_remove_client(service);
	session->job = (struct job){.run = close_maps, .done = maps_closed};
	jobs_submit(service->jobs, &session->job);
}

static void detach(struct session *session)
{
	connection_set_userdata(session->connection, NULL);
	session->connection = NULL;
	if (!session->busy)
		end_session(session);
}

void session_connection_closed(void *ctx UNUSED, struct connection *connection)
{
	struct session *session = connection_userdata(connection);

	if (session)
		detach(session);
}

void session_submit(struct session *session, struct job *job)
{
	session->busy = true;
	jobs_submit(session->service->jobs, job);
}

bool session_resume(struct session *session)
{
	session->busy = false;
	if (session->connection)
		return true;
	end_session(session);
	return false;
}

static void open_maps(struct job *job)
{
	struct session *session = CONTAINER_OF(job, struct session, job);
	struct kernel *kernel = session->service->kernel;

	session->error = admission_open_maps(session) ?: kernel_sync_page_slots(kernel);
	if (!session->error)
		session->error = session->hook_error = kernel_sync_hook(kernel);
}

static int reply_to_open(struct session *session)
{
	const struct kernel *kernel = session->service->kernel;
	const struct session_maps *maps = &session->maps;
	CLEANUP(closep) int slots = kernel_open_read_only(kernel, "call_slots");
	/* The ring and the ids are writable, as mmap() needs. No other session uses them. */
	const int fds[] = {maps->ring_fd, slots, maps->ids.fd};
	json_object *reply;

	if (slots < 0)
		return slots;
	reply = json_object_new_object();
	json_add_number(reply, "token", maps->entry.token);
	json_add_number(reply, "daemon_pid", kernel->global_pid);
	json_add_number(reply, "max_depth", session->settings.max_depth);
	json_add_number(reply, "max_stacks", session->settings.max_stacks);
	json_add_number(reply, "ring_size", session->settings.ring_size);
	json_add_number(reply, "ring", 0);
	json_add_number(reply, "slots", 1);
	json_add_number(reply, "ids", 2);
	json_add_number(reply, "shared_offset", session_maps_shared_offset(maps));
	json_add_number(reply, "spare_count", session_maps_spare_count(maps));
	connection_reply(session->connection, reply, fds, ARRAY_SIZE(fds));
	return 0;
}

static void maps_opened(struct job *job)
{
	struct session *session = CONTAINER_OF(job, struct session, job);
	struct service *service = session->service;
	struct connection *connection = session->connection;
	int r = session->error, hook_error = session->hook_error;

	if (!session_resume(session))
		return;
	if (r == 0)
		r = id_tracker_init(&session->tracker, service->event, &session->maps,
				    session->options);
	if (r >= 0)
		r = reply_to_open(session);
	if (r < 0) {
		struct admission admission = session->admission;

		detach(session);
		if (admission.is_refused)
			admission_explain(&admission, connection);
		else if (hook_error)
			connection_fail(connection, "Failed", r, "the daemon %s",
					kernel_hook_problem(r));
		else
			connection_fail(connection, "Failed", r,
					"the daemon cannot make the session's maps: %s%s",
					error_text(r),
					r == -EMFILE || r == -ENFILE
						? ""
						: "; a smaller ring_size or max_stacks may help");
		return;
	}
	session->open = true;
	service->sessions_opened++;
	resolver_add_session(service->resolver, &session->tracker);
	log_debug("session %u of %s[%d] opened", session->index, session->comm, session->peer.pid);
}

/* An absent or zero parameter leaves the default. Answers the call if it returns false. */
static bool get_setting(struct connection *connection, json_object *parameters, const char *name,
			int64_t max, uint32_t *setting)
{
	int64_t value = 0;
	int r = connection_get_int(connection, parameters, name, 0, max, &value);

	if (value)
		*setting = value;
	return r >= 0;
}

static int check_abi(struct connection *connection, json_object *parameters)
{
	uint32_t abi = 0;

	if (!get_setting(connection, parameters, "abi", INT32_MAX, &abi))
		return -EINVAL;
	if (abi == STACKD_ABI_VERSION)
		return 0;
	if (abi)
		return connection_fail(
			connection, "UnsupportedVersion", -EPROTO,
			"the client has version %u of the call slot and this daemon serves "
			"up to %d; upgrade stackd",
			abi, STACKD_ABI_VERSION);
	return connection_fail(
		connection, "BadRequest", -EINVAL,
		"Open needs the parameter \"abi\", the call slot's version, from 1 up");
}

static int read_settings(const struct config *config, struct connection *connection,
			 json_object *parameters, struct session_maps_settings *settings)
{
	uint32_t most_stacks = config->max_stacks_per_session;
	int64_t first_id = 0;

	*settings = (struct session_maps_settings){
		.max_depth = WALK_MAX_FRAMES,
		.max_stacks = MIN(DEFAULT_MAX_STACKS, most_stacks),
		.ring_size = DEFAULT_RING_SIZE,
	};
	if (!get_setting(connection, parameters, "max_depth", UINT32_MAX, &settings->max_depth) ||
	    !get_setting(connection, parameters, "max_stacks", UINT32_MAX, &settings->max_stacks) ||
	    !get_setting(connection, parameters, "ring_size", UINT32_MAX, &settings->ring_size) ||
	    connection_get_int(connection, parameters, "first_id", 0, MAX_FIRST_ID, &first_id) < 0)
		return -EINVAL;
	settings->first_id = first_id ?: 1;
	/* A stack that is cut says so, and a later release may go deeper. */
	settings->max_depth = MIN(settings->max_depth, WALK_MAX_FRAMES);
	if (settings->max_stacks > most_stacks)
		return connection_fail(
			connection, "LimitReached", -E2BIG,
			"max_stacks is %u, and the daemon allows %u; ask for fewer, or raise "
			"its max_stacks_per_session",
			settings->max_stacks, most_stacks);
	if (settings->ring_size < MIN_RING_SIZE || settings->ring_size > MAX_RING_SIZE ||
	    (settings->ring_size & (settings->ring_size - 1)))
		return connection_fail(
			connection, "BadRequest", -EINVAL,
			"ring_size is %u; it must be a power of two from 1 MiB to 256 MiB",
			settings->ring_size);
	return 0;
}

static int find_free_index(const struct service *service, struct connection *connection)
{
	uid_t uid = connection_peer(connection)->uid;
	uint32_t own = 0;
	int index = -1;

	for (int i = MAX_SESSIONS; i--;) {
		const struct session *session = service->sessions[i];

		if (!session)
			index = i;
		else
			own += (session->connection || session->busy) && session->peer.uid == uid;
	}
	if (uid && own >= service->config->max_sessions_per_user)
		return connection_fail(
			connection, "LimitReached", -EUSERS,
			"user %u has %u sessions already; close one, or raise the daemon's "
			"max_sessions_per_user",
			uid, own);
	if (index < 0)
		connection_fail(connection, "LimitReached", -EUSERS,
				"the daemon has %d sessions, which is its most; close one",
				MAX_SESSIONS);
	return index;
}

/*
 * A client's pid namespace. For one that we can't see, it is one that has no process. These files
 * of /proc can't block, so this needs no job.
 */
static struct pid_space peer_pid_space(pid_t pid, struct pid_space own)
{
	const struct pid_space unknown = {.level = UINT32_MAX};
	CLEANUP(freep) char *numbers = NULL;
	char path[64];
	struct stat space;

	(void)snprintf(path, sizeof(path), "/proc/%d/status", pid);
	numbers = proc_read_field(AT_FDCWD, path, "NSpid:\t");
	if (!numbers)
		return unknown;
	if (!strchr(numbers, '\t'))
		return own;
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	if (stat(path, &space) < 0)
		return unknown;
	/* NSpid has a number for each namespace from ours down to its own: see fs/proc/array.c. */
	for (const char *tab = numbers; (tab = strchr(tab, '\t')); tab++)
		own.level++;
	own.inode = space.st_ino;
	return own;
}

static void peer_comm(pid_t pid, char comm[16])
{
	CLEANUP(freep) char *name = NULL;
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	name = proc_read_field(AT_FDCWD, path, "");
	(void)snprintf(comm, 16, "%s", name ? name : "");
}

void method_open(void *ctx, struct connection *connection, json_object *parameters)
{
	struct service *service = ctx;
	struct session_maps_settings settings;
	struct session *session;
	struct session_options options = {0};
	int index, r;

	if (connection_userdata(connection)) {
		connection_fail(connection, "BadRequest", -EISCONN,
				"this connection has a session already; connect again for another");
		return;
	}
	if (check_abi(connection, parameters) < 0 ||
	    read_settings(service->config, connection, parameters, &settings) < 0 ||
	    connection_get_bool(connection, parameters, "lines", &options.lines) < 0 ||
	    connection_get_bool(connection, parameters, "batched", &options.batched) < 0)
		return;
	index = find_free_index(service, connection);
	if (index < 0)
		return;
	session = calloc(1, sizeof(*session));
	r = session ? service_add_client(service) : -ENOMEM;
	if (r < 0) {
		free(session);
		connection_fail(connection, "Failed", r, "the daemon %s", following_problem(r));
		return;
	}
	*session = (struct session){
		.service = service,
		.connection = connection,
		.index = index,
		.peer = *connection_peer(connection),
		.job = {.run = open_maps, .done = maps_opened},
		.settings = settings,
		.options = options,
	};
	session->settings.pids = peer_pid_space(session->peer.pid, service->kernel->control->pids);
	peer_comm(session->peer.pid, session->comm);
	session_maps_init(&session->maps, service->kernel, index);
	admission_prepare(session);
	service->sessions[index] = session;
	connection_set_userdata(connection, session);
	session_submit(session, &session->job);
}

static bool is_list_of_ids(json_object *ids)
{
	if (!json_object_is_type(ids, json_type_array))
		return false;
	for (size_t i = 0; i < json_object_array_length(ids); i++) {
		json_object *id = json_object_array_get_idx(ids, i);

		if (!json_object_is_type(id, json_type_int) || json_object_get_int64(id) < 1 ||
		    json_object_get_int64(id) > INT32_MAX)
			return false;
	}
	return true;
}

void method_forget(void *ctx UNUSED, struct connection *connection, json_object *parameters)
{
	struct session *session = session_of(connection);
	json_object *ids = json_object_object_get(parameters, "ids");

	if (!session)
		return;
	if (!is_list_of_ids(ids)) {
		connection_fail(connection, "BadRequest", -EINVAL,
				"Forget needs the parameter \"ids\", an array of stack ids");
		return;
	}
	for (size_t i = 0; i < json_object_array_length(ids); i++)
		id_tracker_forget(&session->tracker,
				  json_object_get_int(json_object_array_get_idx(ids, i)));
	connection_reply(connection, NULL, NULL, 0);
}

void method_flush(void *ctx UNUSED, struct connection *connection, json_object *parameters UNUSED)
{
	struct session *session = session_of(connection);

	if (!session)
		return;
	if (session->options.batched)
		resolver_read_soon(session->service->resolver);
	id_tracker_flush(&session->tracker);
	connection_reply(connection, NULL, NULL, 0);
}
