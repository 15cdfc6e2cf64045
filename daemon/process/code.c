/* From an address in an image to its module and tables, loading them as they are needed. */
#include "daemon/process/image.h"

/* A process with up to this many files has them all loaded at once. */
#define FEW_FILES 256
#define LOAD_ROUNDS 64
#define LEAST_LOADS 16

/* Each round goes through all the files, so the number of rounds must not grow with theirs. */
size_t image_load_limit(const struct image *image)
{
	size_t count = image->maps.space.files.count;

	return count <= FEW_FILES ? SIZE_MAX : LEAST_LOADS + count / LOAD_ROUNDS;
}

/* In a flood, one opening of a file serves all its mappings up to then. */
int image_open_region(struct image *image, struct region *region)
{
	struct image_mappings *maps = &image->maps;

	if (!maps->leaders && maps->space.now.count + maps->space.former_count > FEW_FILES)
		maps->leaders = calloc(IMAGE_LEADERS, sizeof(struct region *));
	if (maps->leaders && !region->tries) {
		struct region **leader = &maps->leaders[region->range.inode % IMAGE_LEADERS];
		int r = *leader ? region_follow(region, *leader) : -ENOENT;

		if (r == 0 || r == -EINPROGRESS)
			return r;
		/* Others may be waiting for it. */
		if (r == -ENOENT && !(*leader && (*leader)->request)) {
			region_unref(*leader);
			*leader = region_ref(region);
		}
	}
	return region_open(region, &image->processes->modules, image->pid, image->view);
}

static uint32_t state_after_failure(int error)
{
	return error == -EINPROGRESS ? MAPPING_PENDING : module_end_after_failure(error);
}

/* Opens the region's file. MAPPING_TABLE means only that it is ELF: the table comes later. */
static uint32_t open_state(struct image *image, struct region *region)
{
	if (range_is_anonymous(&region->range))
		return image_choose_owner(image) ? MAPPING_ANONYMOUS : MAPPING_PENDING;
	if (image_open_region(image, region) < 0)
		return MAPPING_PENDING;
	if (region->error && !image_choose_owner(image))
		return MAPPING_PENDING;
	if (region_is_jit_code(image, region))
		return MAPPING_NO_TABLE;
	switch (region->error) {
	case 0:
		return MAPPING_TABLE;
	case -ENOEXEC:
		return MAPPING_NO_TABLE;
	case -EBADMSG:
		return STACKD_END_BAD_FILE;
	default:
		return STACKD_END_FILE_UNAVAILABLE;
	}
}

uint32_t region_state(struct image *image, struct region *region, uint32_t *pool_offset,
		      bool *loading)
{
	uint32_t state = open_state(image, region);
	struct module *module = region->module;
	struct bytes table;
	uint64_t at = 0;
	int r;

	*loading |= state == MAPPING_PENDING;
	if (state != MAPPING_TABLE)
		return state;
	if (module->table_was_loaded)
		r = object_table_peek(module->object, &at) < 0 ? -EINPROGRESS : 0;
	else
		r = object_table(module->object, &table, &at);
	*loading |= r == -EINPROGRESS && !module->table_was_loaded;
	module->table_was_loaded |= r == 0;
	*pool_offset = at;
	return r < 0 ? state_after_failure(r) : MAPPING_TABLE;
}

bool processes_allow_runtime(const struct processes *processes, const struct module *module)
{
	return module && module->info &&
	       (processes->context.kernel->features.runtimes & 1U << module->info->runtime) &&
	       config_allows_runtime(processes->context.config,
				     runtime_by_number(module->info->runtime)->name);
}

const struct runtime_info *allowed_runtime(const struct image *image, const struct module *module)
{
	return processes_allow_runtime(image->processes, module) ? module->info : NULL;
}

int image_prepare(struct image *image)
{
	int r = image_scan_if_needed(image);

	if (r < 0)
		return r;
	return config_allows_process(image->processes->context.config,
				     image->executable ? image->executable : "", image->cgroup)
		       ? 0
		       : -EPERM;
}

static uint32_t load_tables(struct module *module, uint64_t pc, bool want_full,
			    struct host_code *out)
{
	uint64_t pool_offset;
	int r = object_table(module->object, &out->table, &pool_offset);

	/* So that publishing waits for this load too, or reports its failure. */
	module->table_was_loaded = r == 0;
	if (r == 0 && rule_is_underived(cfi_table_rule(out->table, pc - module->bias)))
		r = object_derive_table(module->object);
	if (r == 0 && want_full)
		r = object_full_table(module->object, &out->full);
	return r < 0 ? state_after_failure(r) : MAPPING_TABLE;
}

static void list_for_bpf(struct image *image, uint64_t pc)
{
	size_t files = image ? image->maps.space.files.count : 0;

	if (!image || !space_list(&image->maps.space, pc))
		return;
	if (image->maps.space.files.count > files)
		image_changed(image);
	else
		image_republish(image);
}

int image_find_code(struct image *image, const struct snapshot_vmas *vmas, uint64_t pc,
		    uint64_t time_ns, bool want_full, struct host_code *out)
{
	const struct code_range *seen = snapshot_vmas_find(vmas, pc);
	struct region *region = image_choose_region(
		image, space_find(&image->maps.space, pc, time_ns), seen, time_ns);
	const struct module *module;
	uint32_t state;

	if (!region && image_find_in_later_scan(image, pc, &region) < 0)
		return HOST_CODE_PENDING;
	if (!region) {
		/* One scan after the stack will do, however much the process goes on mapping. */
		if (image->scan.started_ns <= time_ns && image_rescan(image) < 0)
			return HOST_CODE_PENDING;
		return image->maps.complete ? STACKD_END_NO_MAPPING : STACKD_END_PROCESS_UNKNOWN;
	}
	list_for_bpf(image, pc);
	list_for_bpf(image->loan.lender, pc);
	state = open_state(image, region);
	module = region_module(image, region);
	if (state == MAPPING_TABLE && !region_had_content(region, seen, time_ns)) {
		state = STACKD_END_FILE_UNAVAILABLE;
		module = region_report_rewritten(region);
	} else if (state == MAPPING_TABLE) {
		state = load_tables(region->module, pc, want_full, out);
	} else if (state == STACKD_END_FILE_UNAVAILABLE && path_is_memfd(region->path)) {
		objects_report_unavailable(region->modules->context.objects, region->path,
					   region->error);
	}
	if (module) {
		out->module = module->number;
		out->bias = module->bias;
		out->runtime = allowed_runtime(image, module);
	}
	if (state == MAPPING_PENDING)
		return HOST_CODE_PENDING;
	return state >= MAPPING_TABLE ? HOST_CODE_FOUND : (int)state;
}
