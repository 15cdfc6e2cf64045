/* Makes the daemon's parts and connects them. */
#include <malloc.h>
#include <sys/sysinfo.h>

#include "daemon/base/log.h"
#include "daemon/files/disk.h"
#include "daemon/bpf/task_walker.h"
#include "daemon/service/methods.h"
#include "daemon/service/self_test.h"
#include "diagnosis/limit.h"

#define TICK_MS 500
#define MMAP_THRESHOLD (1 << 20)

/* With fewer, plus one for each CPU, not even the files of one ordinary process could be open. */
#define MIN_DESCRIPTORS (DISK_FIRST_FD + 64)

_Static_assert(TICK_MS * 4 <= KERNEL_HEARTBEAT_SECONDS * 1000, "a late tick stops no entry");

DEFINE_CLEANUP(struct service *, service_free)

static const struct server_method methods[] = {
	{"Open", method_open},
	{"GetEntry", method_get_entry},
	{"Watch", method_watch},
	{"GetThreads", method_get_threads},
	{"Forget", method_forget},
	{"Flush", method_flush},
	{"GetCounters", method_get_counters},
	{"GetMaps", method_get_maps},
	{"GetStatus", method_get_status},
	{0},
};

static void tick(struct timer *timer)
{
	struct service *service = CONTAINER_OF(timer, struct service, tick);

	kernel_heartbeat(service->kernel);
	processes_tick(service->processes, resolver_horizon(service->resolver));
	objects_tick(service->objects);
	resolver_tick(service->resolver);
	for (size_t i = 0; i < MAX_SESSIONS; i++) {
		if (service->sessions[i] && service->sessions[i]->open)
			id_tracker_report_lost_events(&service->sessions[i]->tracker);
	}
	timer_start(timer, TICK_MS);
}

int service_add_client(struct service *service)
{
	int r = service->clients ? 0 : processes_start(service->processes);

	objects_expect_debug_files(service->objects);
	if (r < 0 || service->clients++)
		return r;
	service->kernel->busy_since_ns = now_ns();
	kernel_heartbeat(service->kernel);
	table_pool_keep_spare(service->table_pool, true);
	timer_start(&service->tick, TICK_MS);
	return 0;
}

void service_remove_client(struct service *service)
{
	if (--service->clients)
		return;
	timer_stop(&service->tick);
	service->kernel->busy_since_ns = 0;
	resolver_forget_pages(service->resolver);
	processes_stop(service->processes);
	objects_trim(service->objects);
	kernel_symbols_reset(service->kernel_symbols);
	table_pool_keep_spare(service->table_pool, false);
	malloc_trim(0);
}

static void progressed(void *ctx)
{
	struct service *service = ctx;

	resolver_retry(service->resolver);
	for (size_t i = 0; i < MAX_SESSIONS; i++) {
		if (service->sessions[i])
			session_check_watch(service->sessions[i]);
	}
}

static void kernel_code_removed(void *ctx, uint64_t start, uint64_t end)
{
	struct service *service = ctx;

	for (size_t i = 0; i < MAX_SESSIONS; i++) {
		if (service->sessions[i] && service->sessions[i]->open)
			id_tracker_code_removed(&service->sessions[i]->tracker, start, end);
	}
}

static void retry_processes(void *ctx)
{
	processes_retry(((struct service *)ctx)->processes);
}

static void object_ready(void *ctx, struct object *object UNUSED)
{
	retry_processes(ctx);
}

static void object_evicting(void *ctx, struct object *object)
{
	processes_evicting(((struct service *)ctx)->processes, object);
}

/* The processes are published again, and stacks that lacked names get new ids. */
static void object_recovered(void *ctx, struct object *object)
{
	object_evicting(ctx, object);
	kernel_code_removed(ctx, ADDRESS_OF_UNNAMED, ADDRESS_OF_UNNAMED + 1);
}

static void store_table(void *pool, struct bytes table, table_stored_fn *done, void *userdata)
{
	table_pool_store(pool, table, done, userdata);
}

static void release_table(void *pool, uint64_t pool_offset)
{
	table_pool_release(pool, pool_offset);
}

/* The budget can be overdrawn to twice its size, and the sessions need room too. */
static uint64_t budget_under_cap(uint64_t budget)
{
	struct memory_cap cap;

	if (!memory_cap_read(&cap) || budget <= cap.limit / 3)
		return budget;
	log_info("the memory budget is lowered to %ju MiB, a third of the limit in %s",
		 (uintmax_t)(cap.limit / 3 / MIB), cap.file);
	return cap.limit / 3;
}

static struct objects_settings objects_settings(const struct config *config)
{
	return (struct objects_settings){
		.memory_budget = budget_under_cap(config->memory_budget),
		.worker_memory = config->worker_memory,
		.worker_timeout_ms = config->worker_timeout_ms,
		.debug_dirs = (const char *const *)config->debug_dirs,
		.debuginfod_urls = config->debuginfod_urls,
	};
}

static struct server_settings server_settings(const struct config *config)
{
	/* Twice the sessions, so that a user at that limit can still be told so. */
	return (struct server_settings){config->group, 2 * config->max_sessions_per_user};
}

static int make_objects(struct service *service)
{
	struct objects_settings settings = objects_settings(service->config);
	struct table_memory memory = {store_table, release_table, service->table_pool};
	struct objects_hooks hooks = {object_ready, object_evicting, object_recovered, service};

	return objects_new(service->event, service->jobs, &settings, &memory, &hooks,
			   &service->objects);
}

static int make_processes_and_resolver(struct service *service)
{
	struct processes_context context = {
		.event = service->event,
		.jobs = service->jobs,
		.kernel = service->kernel,
		.table_pool = service->table_pool,
		.objects = service->objects,
		.kernel_symbols = service->kernel_symbols,
		.config = service->config,
		.progressed = progressed,
		.kernel_code_removed = kernel_code_removed,
		.ctx = service,
	};

	return processes_new(&context, &service->processes)
		       ?: resolver_new(&context, service->processes, &service->resolver);
}

static int make_parts(struct service *service)
{
	struct kernel_queries queries = {kernel_address_of, kernel_describe_code, service->kernel,
					 &service->kernel->control->module_unloads};
	int r = timer_init(&service->tick, service->event, tick);

	if (r >= 0)
		r = jobs_new(service->event, &service->jobs);

	if (r >= 0)
		r = table_pool_new(service->event, service->jobs, service->kernel, retry_processes,
				   service, &service->table_pool);
	if (r >= 0)
		r = make_objects(service);
	if (r >= 0)
		r = kernel_symbols_new("", service->jobs, queries, progressed, service,
				       &service->kernel_symbols);
	if (r >= 0)
		r = make_processes_and_resolver(service);
	service->entries.kernel = service->kernel;
	service->closed_counters = json_object_new_object();
	return r < 0 ? log_error(r, "cannot start") : 0;
}

static uint32_t allowed_runtimes(const struct config *config)
{
	uint32_t runtimes = 0;

	for (uint32_t number = 1; number < RUNTIME_LIMIT; number++) {
		const char *name = runtime_by_number(number)->name;

		if (name && config_allows_runtime(config, name))
			runtimes |= 1U << number;
	}
	return runtimes;
}

/* Not an error, so that machines of every architecture can share a configuration. */
static void warn_of_missing_runtimes(const struct config *config)
{
	for (char **pattern = config->include.runtimes; *pattern; pattern++) {
		char *alone[] = {*pattern, NULL}, *none = NULL;

		if (!allowed_runtimes(
			    &(struct config){.include.runtimes = alone, .exclude.runtimes = &none}))
			log_warning(0,
				    "the runtime %s is not supported on this architecture; it "
				    "stays off",
				    *pattern);
	}
}

/* Only the first cause is logged, since the self-test fails too on a machine that is unfit. */
static int load_and_test(struct service *service)
{
	const struct config *config = service->config;
	const char *problem = descriptors_problem(MIN_DESCRIPTORS + get_nprocs_conf());
	struct self_test test;
	int r, tried;

	if (problem)
		return log_refusal(-EMFILE, "%s", problem);
	self_test_start(&test, config->worker_memory);
	r = kernel_new(config->pin_dir,
		       (struct kernel_features){config->bpf_debug, config->lazy_entry,
						allowed_runtimes(config)},
		       &service->kernel);
	tried = self_test_finish(&test);
	if (r < 0)
		return r;
	return tried < 0 ? log_refusal(tried, "%s", test.problem) : tried;
}

int service_new(sd_event *event, const struct config *config, struct service **out)
{
	CLEANUP(service_freep) struct service *service = calloc(1, sizeof(*service));
	struct server_handlers handlers = {methods, session_connection_closed, service};
	struct server_settings settings = server_settings(config);
	int r;

	if (!service)
		return log_error(-ENOMEM, "cannot start");
	/* Else glibc raises it, and job threads keep the large buffers that they free. */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	/* The threads allocate little, and their heaps would outlast them. */
	mallopt(M_ARENA_MAX, 1);
	service->event = event;
	service->config = config;
	warn_of_missing_runtimes(config);
	r = load_and_test(service);
	if (r >= 0)
		r = make_parts(service);
	if (r >= 0)
		r = server_new(event, config->socket_path, &settings, &handlers, &service->server);
	if (r < 0)
		return r;
	malloc_trim(0); /* libbpf has had the kernel's whole BTF in memory */
	*out = TAKE_PTR(service);
	return 0;
}

void service_configure(struct service *service, const struct config *config)
{
	struct objects_settings objects = objects_settings(config);
	struct server_settings server = server_settings(config);
	int r = objects_configure(service->objects, &objects);

	if (r < 0)
		log_warning(r, "cannot apply the new settings for files");
	for (uint32_t number = 1; number < RUNTIME_LIMIT; number++) {
		if (allowed_runtimes(config) & ~service->kernel->features.runtimes & 1U << number)
			log_warning(0, "switching on the runtime %s needs a restart; it stays off",
				    runtime_by_number(number)->name);
	}
	warn_of_missing_runtimes(config);
	service->config = config;
	server_configure(service->server, &server);
	processes_configure(service->processes, config);
}

void service_free(struct service *service)
{
	if (!service)
		return;
	if (service->resolver && service->clients)
		resolver_drain(service->resolver);
	/* This ends the sessions, and the last of them lets go of every process. */
	server_free(service->server);
	jobs_free(service->jobs);
	resolver_free(service->resolver);
	kernel_symbols_free(service->kernel_symbols);
	objects_free(service->objects);
	processes_free(service->processes);
	table_pool_free(service->table_pool);
	task_walker_free(service->idle_walker);
	entries_release(&service->entries);
	kernel_free(service->kernel);
	timer_release(&service->tick);
	json_object_put(service->closed_counters);
	free(service);
}
