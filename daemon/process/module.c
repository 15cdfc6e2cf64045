#include "daemon/process/module.h"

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
		object_ref(object);
	module->modules = modules;
	module->references = 1;
	do
		module->number = ++modules->last_number;
	while (!module->number || modules_find(modules, module->number));
	HASH_ADD(by_number, modules->by_number, number, sizeof(module->number), module);
	HASH_ADD_KEYPTR(by_identity, modules->by_identity, &module->object, identity_size, module);
	return module;
}

struct module *modules_find(const struct modules *modules, uint32_t number)
{
	struct module *module;

	HASH_FIND(by_number, modules->by_number, &number, sizeof(number), module);
	return module;
}

struct module *module_ref(struct module *module)
{
	if (module)
		module->references++;
	return module;
}

void module_unref(struct module *module)
{
	if (!module || --module->references)
		return;
	HASH_DELETE(by_number, module->modules->by_number, module);
	HASH_DELETE(by_identity, module->modules->by_identity, module);
	if (module->object)
		object_unref(module->object);
	free(module);
}
