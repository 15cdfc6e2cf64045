#include "daemon/stacks/tasks.h"

#include "daemon/cache/secret_hash.h"
#include "daemon/pool/reply.h"
#include "daemon/stacks/stages.h"

struct task_frames {
	struct walk_frame frames[WALK_MAX_FRAMES];
	const struct object_names *names[WALK_MAX_FRAMES];
	uint32_t count;
	bool is_cut;
};

static void task_frames_release(struct task_frames *taken)
{
	while (taken->count)
		object_names_unref(taken->names[--taken->count]);
}

static int take_frames(const struct task_source *source, struct bytes *items,
		       struct task_frames *out)
{
	while (items->size) {
		const struct object_names *names;
		struct bytes rest = *items;
		struct roster_item item;

		if (reply_take_roster_item(&rest, &item, &names) < 0)
			return -EBADMSG;
		if (item.type != ROSTER_FRAME && item.type != ROSTER_NAMED_FRAME) {
			object_names_unref(names);
			break;
		}
		*items = rest;
		out->is_cut = out->count >= source->tracker->maps->entry.max_depth;
		if (out->is_cut) {
			object_names_unref(names);
			continue;
		}
		out->names[out->count] = names;
		out->frames[out->count++] =
			(struct walk_frame){item.number, source->module,
					    names ? frame_flags(source->runtime, 0) : FRAME_RETURN};
	}
	return 0;
}

int resolver_add_task(struct resolver *resolver, const struct task_source *source, uint32_t end,
		      struct bytes *items)
{
	CLEANUP(task_frames_release) struct task_frames taken;
	struct session_maps *maps = source->tracker->maps;
	const uint8_t *first = items->data;
	XXH128_hash_t sum;
	__u64 hash[2];
	int id;

	taken.count = taken.is_cut = 0;
	if (take_frames(source, items, &taken) < 0)
		return -EBADMSG;
	if (!taken.count && end == STACKD_END_COMPLETE)
		return -EFAULT;
	sum = XXH3_128bits_withSeed(first, items->data - first,
				    maps->entry.key[0] + ((uint64_t)source->module << 8 | end));
	hash[0] = sum.low64;
	hash[1] = sum.high64;
	id = (int)session_maps_find_id(maps, hash);
	if (id)
		return id;
	id = session_maps_take_id(maps);
	if (id > 0)
		naming_add(resolver,
			   &(struct walked_stack){
				   .tracker = source->tracker,
				   .id = id,
				   .canonical_id =
					   id_tracker_register(source->tracker, id, hash, true),
				   .end = taken.is_cut ? STACKD_END_MAX_DEPTH : end,
				   .frame_count = taken.count,
				   .pid = source->pid,
				   .time_ns = now_ns(),
				   .names = taken.names,
			   },
			   taken.frames);
	return id;
}
