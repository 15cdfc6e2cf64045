#include "daemon/process/module.h"

#include "daemon/base/log.h"
#include "daemon/process/known_runtimes.h"

static void give_number(struct modules *modules, struct module *module)
{
	module->modules = modules;
	module->references = 1;
	do
		module->number = ++modules->last_number % MODULE_PROVISIONAL;
	while (!module->number || modules_find(modules, module->number));
	HASH_ADD(by_number, modules->by_number, number, sizeof(module->number), module);
}

struct module *modules_intern(struct modules *modules, struct object *object, uint64_t bias,
			      const char *path)
{
	size_t length = length_without_deleted(path);
	size_t identity_size =
		offsetof(struct module, path) - offsetof(struct module, object) + length;
	struct module *module = calloc(1, sizeof(*module) + length + 1), *known;

	if (!module)
		return NULL;
	module->object = object;
	module->bias = bias;
	memcpy(module->path, path, length);
	HASH_FIND(by_identity, modules->by_identity, &module->object, identity_size, known);
	if (known) {
		free(module);
		return module_ref(known);
	}

	if (object)
		module->info = object_runtime(object_ref(object));
	give_number(modules, module);
	if (module->info && module->info->supported && !module_is_guest(module))
		known_runtimes_learn(module);
	HASH_ADD_KEYPTR(by_identity, modules->by_identity, &module->object, identity_size, module);
	return module;
}

struct module *modules_find(const struct modules *modules, uint32_t number)
{
	struct module *module;

	HASH_FIND(by_number, modules->by_number, &number, sizeof(number), module);
	return module;
}

bool module_is_guest(const struct module *module)
{
	static const struct runtime_info empty;

	return module->object && module->info->supported &&
	       memcmp(module->info->data, empty.data, sizeof(empty.data)) == 0;
}

const char *module_product(const struct module *module)
{
	const struct runtime_info *info = module->info;

	return *info->product ? info->product : runtime_by_number(info->runtime)->name;
}

static void log_refused(const struct module *module)
{
	const char *version = module->info->version;

	log_info("%s frames are missing in %s, since this version is unknown%s%s. A perf map is "
		 "used if the process writes one",
		 module_product(module), module_owner(module)->path, *version ? ": " : "", version);
}

int module_attach(struct module *module)
{
	const struct module *owner = module_owner(module);
	struct attachment attachment;
	int r;

	if (module->attached)
		return 0;
	attachment = (struct attachment){.bias = owner->bias,
					 .module = module->number,
					 .host = owner->number,
					 .incomplete_reason = module->incomplete_reason,
					 .generation = module->generation,
					 .digest = owner->digest,
					 .info = *module->info};
	memcpy(attachment.secret, module->modules->secret, sizeof(attachment.secret));
	if (module->incomplete_reason == STACKD_END_RUNTIME_NOT_READY)
		known_runtimes_lend_data(owner, &attachment);
	r = kernel_attach_runtime(module->modules->kernel, &attachment);
	module->attached = r == 0;
	if (r == 0 && module_is_refused(module) && module->object)
		log_refused(module);
	return r;
}

void module_detach(struct module *module)
{
	if (module->attached)
		kernel_detach_runtime(module->modules->kernel, module->number);
	module->attached = false;
}

static void attach_again(struct module *module)
{
	if (!module->attached)
		return;
	module->attached = false;
	if (module_attach(module) < 0)
		kernel_detach_runtime(module->modules->kernel, module->number);
}

static void on_prepared(struct runtime_instance *instance, const struct inspect_reply *reply)
{
	struct module *module = CONTAINER_OF(instance, struct module, instance);
	struct runtime_info *info = &module->process->info;

	if (reply->prepared == 0) {
		memcpy(info->data, reply->data, sizeof(info->data));
		known_runtimes_keep_data(module->process->owner, reply->data);
		module->incomplete_reason = STACKD_END_COMPLETE;
	} else {
		memcpy(info->version, reply->version, sizeof(info->version) - 1);
		module->incomplete_reason = STACKD_END_RUNTIME_UNSUPPORTED;
		log_refused(module);
	}
	attach_again(module);
}

static void on_invalidated(struct runtime_instance *instance)
{
	struct module *module = CONTAINER_OF(instance, struct module, instance);

	module->generation++;
	attach_again(module);
}

static uint32_t traits_of(const struct module *module)
{
	return module->info && module->info->supported
		       ? runtime_by_number(module->info->runtime)->traits
		       : 0;
}

bool module_reads_process(const struct module *module)
{
	return traits_of(module) & RUNTIME_READS_PROCESS;
}

/* Starts the inspection or the JIT reader on first use, since many runtimes are never asked. */
static void start_runtime(struct module *module)
{
	struct module_process *process = module->process;

	if (module->inspection || module->jit || !module->info)
		return;
	module->instance = (struct runtime_instance){
		.context = &module->modules->context,
		.info = module->info,
		.bias = process && process->owner ? process->owner->bias : module->bias,
		.process = process ? &process->of : NULL,
		.invalidate = on_invalidated,
		.prepared = on_prepared,
	};
	if (process && module->info->runtime == RUNTIME_NUMBER_jit)
		module->jit = jit_new(&module->instance);
	else if (traits_of(module) &
		 (process ? RUNTIME_READS_PROCESS | RUNTIME_INTERPRETER : RUNTIME_INTERPRETER))
		module->inspection = inspection_new(&module->instance);
}

struct module *modules_add_for_process(struct modules *modules,
				       const struct module_process *process)
{
	CLEANUP(freep) struct module *module = calloc(1, sizeof(*module) + 1);

	if (module)
		module->process = malloc(sizeof(*process));
	if (!module || !module->process)
		return NULL;
	*module->process = *process;
	file_view_ref(process->of.view);
	module_ref(process->owner);
	module->info = &module->process->info;
	give_number(modules, module);
	if (module_reads_process(module))
		start_runtime(module);
	if (traits_of(module) & RUNTIME_PREPARES)
		module->incomplete_reason = STACKD_END_RUNTIME_NOT_READY;
	return TAKE_PTR(module);
}

void module_take_record(struct module *module, struct bytes record)
{
	start_runtime(module);
	if (module->inspection)
		inspection_take_record(module->inspection, record);
}

struct jit_follower *module_follower(struct module *module)
{
	start_runtime(module);
	return module->jit ? jit_follower_of(module->jit) : NULL;
}

int module_name_frame(struct module *module, const struct runtime_frame *frame,
		      const struct object_names **out)
{
	start_runtime(module);
	if (module->jit)
		return jit_name(module->jit, frame, out);
	return module->inspection ? inspection_name(module->inspection, frame, out) : -ENOENT;
}

/* NOLINTNEXTLINE(misc-no-recursion): an owner is a file, which has no owner */
static void release_process(struct module_process *process)
{
	module_unref(process->owner);
	file_view_unref(process->of.view);
	free(process->of.jitdump_path);
	free(process);
}

struct module *module_ref(struct module *module)
{
	if (module)
		module->references++;
	return module;
}

void module_unref(struct module *module) /* NOLINT(misc-no-recursion): as above */
{
	if (!module || --module->references)
		return;
	module_detach(module);
	inspection_free(module->inspection);
	jit_free(module->jit);
	HASH_DELETE(by_number, module->modules->by_number, module);
	if (module->process)
		release_process(module->process);
	else
		HASH_DELETE(by_identity, module->modules->by_identity, module);
	object_unref(module->object);
	free(module);
}
