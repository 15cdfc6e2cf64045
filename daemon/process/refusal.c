#include "daemon/process/refusal.h"

#include "daemon/process/image.h"

static bool is_refused(const struct processes *processes, const struct module *module)
{
	return module && module_is_refused(module) && processes_allow_runtime(processes, module);
}

void refusal_search_add(struct refusal_search *search, const struct processes *processes,
			const struct module *module)
{
	if (!module || !module->info || search->refused)
		return;
	if (is_refused(processes, module))
		search->refused = module;
	else if (module->info->runtime == RUNTIME_NUMBER_jit)
		search->has_generated_code = true;
	else if (!module->process && runtime_has_trait(module->info->runtime, RUNTIME_PREPARES))
		search->prepared = module;
}

static const struct module *find_in_image(const struct refusal_search *search,
					  const struct image *image, bool lacks_frames)
{
	const struct module *generated = image->jit.module;

	if (is_refused(image->processes, generated) &&
	    (lacks_frames || generated->process->owner == search->prepared))
		return generated;
	if (!lacks_frames && !search->has_generated_code)
		return NULL;
	FOR_EACH_SPAN(span, &image->maps.space.files) {
		if (is_refused(image->processes, span->region->module))
			return span->region->module;
	}
	return NULL;
}

static struct refusal *describe(const struct module *module, const char *executable)
{
	const char *program = executable ?: module_owner(module)->path;
	const char *runtime = module_product(module), *version = module->info->version;
	size_t length = length_without_deleted(program);
	struct refusal *refusal =
		calloc(1, sizeof(*refusal) + length + strlen(runtime) + strlen(version) + 3);
	char *next;

	if (!refusal)
		return NULL;
	refusal->is_suspected = module->info->is_suspected;
	refusal->runtime = next = (char *)mempcpy(refusal->text, program, length) + 1;
	next = stpcpy(next, runtime) + 1;
	refusal->version = *version ? memcpy(next, version, strlen(version) + 1) : NULL;
	return refusal;
}

struct refusal *refusal_find(const struct refusal_search *search, struct processes *processes,
			     uint32_t pid, uint64_t time_ns, bool lacks_frames)
{
	const struct module *module = search->refused;
	const struct image *image;

	if (!module && !lacks_frames && !search->prepared && !search->has_generated_code)
		return NULL;
	image = image_at(images_find(processes, pid), time_ns);
	if (!module && image)
		module = find_in_image(search, image, lacks_frames);
	return module ? describe(module, image ? image->executable : NULL) : NULL;
}
