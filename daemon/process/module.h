/*
 * A module is a file at a load address. Frames refer to it by number, so a stack can be named
 * without its process. Mapping the same file at the same address again gives the same module, and
 * so the same stack ids. Numbers are not reused.
 */
#pragma once

#include <uthash.h>

#include "daemon/bpf/kernel.h"
#include "daemon/runtimes/inspection.h"
#include "daemon/runtimes/jit/jit.h"

struct modules {
	struct kernel *kernel;
	struct runtime_context context;
	struct module *by_number;
	struct module *by_identity;
	uint32_t last_number;
	uint64_t secret[4];	  /* see struct attachment */
	struct known_file *known; /* see known_runtimes.h */
};

/* The part of a module that stands for an image's JIT code. See jit_code.c. */
struct module_process {
	struct runtime_process of;
	struct module *owner; /* the file whose runtime owns the code, or NULL */
	struct runtime_info info;
};

struct module {
	UT_hash_handle by_number, by_identity;
	struct modules *modules;
	uint32_t references;
	uint32_t number;
	bool table_was_loaded; /* once evicted, only a walk loads it again */

	const struct runtime_info *info; /* of the runtime that it holds, or NULL */
	uint64_t digest;		 /* of that, if it is a file's */
	struct module_process *process;	 /* NULL for a file */
	struct runtime_instance instance;
	struct inspection *inspection;	   /* names its runtime's frames; made on demand */
	struct jit *jit;		   /* names frames from a perf map or jitdump */
	enum stackd_end incomplete_reason; /* see struct attachment */
	bool attached;
	uint32_t generation;

	/* The hash key is everything from here on. */
	struct object *object; /* NULL if the file could not be opened as ELF */
	uint64_t bias;	       /* added to ELF addresses, or else to file offsets */
	char path[];
};

/* Returns a new reference, or NULL if out of memory. */
struct module *modules_intern(struct modules *modules, struct object *object, uint64_t bias,
			      const char *path);

/* The same for an image's JIT code. Each call makes a new module. */
struct module *modules_add_for_process(struct modules *modules,
				       const struct module_process *process);

/* Returns no new reference, and NULL for a number that is not in use. */
struct module *modules_find(const struct modules *modules, uint32_t number);

/* The file whose runtime owns a module of generated code, or else the module itself. */
static inline const struct module *module_owner(const struct module *module)
{
	return module->process && module->process->owner ? module->process->owner : module;
}

/* Whether its recogniser or its inspector has refused a runtime in it. */
static inline bool module_is_refused(const struct module *module)
{
	return module->info && (!module->info->supported ||
				module->info->default_role == RUNTIME_ROLE_UNSUPPORTED ||
				module->incomplete_reason == STACKD_END_RUNTIME_UNSUPPORTED);
}

/* Whether its runtime info has no `data`, so that another file collects for it, as for a plugin. */
bool module_is_guest(const struct module *module);

/* The name of its runtime for users. That must be one that this build has. */
const char *module_product(const struct module *module);

/* Tells the BPF programs about the module's runtime, if that has not been done. */
int module_attach(struct module *module);
void module_detach(struct module *module);

/* Whether its runtime's frames are named from its process, and not from records alone. */
bool module_reads_process(const struct module *module);

/* Takes a struct raw_symbol_record for the module's runtime. */
void module_take_record(struct module *module, struct bytes record);

/* For the module of a process's generated code. NULL for any other, or if out of memory. */
struct jit_follower *module_follower(struct module *module);

/* As object_names(), for a frame of the module's runtime. It can give JIT_FRAME_IS_NATIVE. */
int module_name_frame(struct module *module, const struct runtime_frame *frame,
		      const struct object_names **out);

/* How a stack ends that needs what one of the getters of object.h has failed to give. */
static inline enum stackd_end module_end_after_failure(int error)
{
	if (error == -E2BIG || error == -ENOSPC || error == -ENOMEM)
		return STACKD_END_OVER_BUDGET;
	return error == -ESTALE ? STACKD_END_FILE_UNAVAILABLE : STACKD_END_BAD_FILE;
}

/* Both take NULL. */
struct module *module_ref(struct module *module);
void module_unref(struct module *module);
