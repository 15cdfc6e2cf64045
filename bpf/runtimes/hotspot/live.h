/*
 * The step at a frame in HotSpot's code cache. See layout.h for the kinds of frame.
 *
 * The verifier's limit of eight frames leaves room for three nested calls from here, which decides
 * what is inlined.
 */
#pragma once

#include "bpf/runtimes/hotspot/chunks.h"
#include "bpf/runtimes/hotspot/routines.h"
#include "bpf/runtimes/hotspot/symbol_records.h"

#include ARCH_FILE(compiled.h)
#include ARCH_FILE(interpreter.h)
#include ARCH_FILE(stubs.h)

/* Records the frame and sets `caller`. Returns whether that was found. */
static __always_inline bool hotspot_unwind(struct scratch *work, struct hotspot_step *step,
					   const struct hotspot_vm *vm)
{
	__u64 name, shown;

	if (hotspot_holds(&vm->interpreter, work->walk.pc))
		return hotspot_unwind_interpreter(work, step, vm);
	if (work->walk.pc == vm->call_stub_return && !step->interrupted)
		return hotspot_unwind_by_fp(work, step, vm, 0);
	if (!hotspot_find_blob(step, vm, walk_code_address(&work->walk)))
		return false;
	if (step->blob.is_nmethod)
		return hotspot_unwind_nmethod(work, step, vm) ||
		       (step->is_whole && hotspot_unwind_grown(work, step, vm));
	/* Java's own traces have no stubs, so one is shown only where it was interrupted. */
	name = read_user_word(step->blob.name);
	if (step->interrupted) {
		shown = step->blob.name;
		if (name == HOTSPOT_NAME_ROUTINES) {
			hotspot_find_routine(step, vm, work->walk.pc);
			shown = step->search.routine.name;
		}
		hotspot_push(work, step, shown,
			     hotspot_flags(HOTSPOT_STUB, hotspot_stub_tag(read_user_word(shown))));
	}
	/*
	 * Only a virtual thread's return barrier is returned to without having made a call. It
	 * comes here if libjvm's symbols are missing, and then its frames on the heap are too.
	 */
	if (name == HOTSPOT_NAME_ROUTINES && !step->interrupted &&
	    !hotspot_is_return(vm, work->walk.pc))
		return false;
	return hotspot_unwind_stub(work, step, vm, name);
}

/* Records the frame and moves on to its caller. Returns false if that can't be found. */
static __always_inline bool hotspot_advance(struct scratch *work, struct hotspot_step *step,
					    const struct hotspot_vm *vm, struct capture_part *part)
{
	struct walk *walk = &work->walk;

	if (walk->pc == vm->chunk.barrier && !step->interrupted)
		return hotspot_barrier_step(work, step, vm, part);
	if (!hotspot_unwind(work, step, vm) || !step->caller.pc)
		return false;
	if (walk->end == WALK_RUNNING)
		walk_advance(walk, step->caller.pc, step->caller.sp, FRAME_RETURN | step->guessed);
	walk->fp = step->caller.fp;
	return true;
}

/* Twice as deep as the compilers inline by default. The last one stands for any others. */
#define HOTSPOT_MAX_FILLERS 31

/* As that many calls of walk_push(), whose branches would cost the verifier far more. */
static __always_inline void hotspot_push_fillers(struct walk *walk, __u64 count)
{
	const struct walk_frame filler = {.flags = frame_flags(RUNTIME_NUMBER_hotspot, 0)};
	__u64 first = walk->frame_count, room = walk->limits.max_depth - first;
	struct walk_frame *frames;

	if (first > WALK_MAX_FRAMES - HOTSPOT_MAX_FILLERS)
		return;
	count = at_most(count, HOTSPOT_MAX_FILLERS);
	if (count > room) {
		count = room;
		walk_overflow(walk);
	}
	walk->frame_count = first + count;
	barrier(); /* the verifier then knows nothing of the count, and follows the loop only once
		    */
	count = walk->frame_count - first;
	frames = &walk->frames[at_most(first, WALK_MAX_FRAMES - HOTSPOT_MAX_FILLERS)];
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < HOTSPOT_MAX_FILLERS; i++) {
		make_opaque(count);
		if (!count--)
			break;
		frames[i] = filler;
		hash_add(walk->hash, walk->limits.key, 0, (__u64)filler.flags << 32);
	}
}

/*
 * Follows the compiled `frame` that the step has recorded with its fillers: see is_filler(). Their
 * number comes from the step's `site` if it has that, and else from the cache. Returns whether it
 * was known.
 */
GLOBAL_SUBPROG int hotspot_add_fillers(struct walk *walk, struct hotspot_step *step, __u32 has_site)
{
	__u64 key, unused;

	if (!walk || !step)
		return false;
	key = tag_mix(hotspot_frame_key(step->frame.ip, step->frame.flags), ~step->attachment_key);
	if (!has_site && !memo_get(step->cache_key, key, &step->site_count, &unused))
		return false;
	if (has_site && step->site_count)
		memo_put(key, step->site_count, 0);
	if (step->site_count > 1)
		hotspot_push_fillers(walk, step->site_count - 1);
	return true;
}

GLOBAL_SUBPROG int hotspot_live_step(struct scratch *work, struct collection *collection,
				     const struct attachment *attachment)
{
	const struct hotspot_vm *vm;
	struct hotspot_step *step;
	struct walk *walk = walk_of(work);
	__u32 count;

	if (!work || !collection || !attachment)
		return false;
	vm = (const struct hotspot_vm *)attachment->info.data;
	step = (struct hotspot_step *)collection->memory;
	if (!hotspot_holds(&vm->code_cache, walk->pc))
		return false;
	step->interrupted = walk->context != WALK_CONTEXT_NONE;
	step->cache_key = collection->cache_key;
	step->attachment_key = (__u64)attachment->generation << 32 | attachment->module;
	step->frame.flags = 0;
	step->guessed = 0;
	step->bytecode = 0;
	if (step->interrupted && !hotspot_read_registers(walk, step, vm))
		return true;

	/* This moves the window to the frame. */
	walk_read(walk, walk->sp, &step->caller.pc);
	count = walk->frame_count;
	if (!hotspot_advance(work, step, vm, collect_part(collection))) {
		if (walk->frame_count == count)
			walk_push(walk, walk->pc, walk->module, walk->flags);
		if (walk->end == WALK_RUNNING)
			walk->end = UNREADABLE_hotspot_caller;
	}
	if (!step->frame.flags)
		return true;
	step->needs_site = (walk->limits.mode & WALK_FILLED) &&
			   hotspot_kind_of(step->frame.flags) == HOTSPOT_COMPILED &&
			   !hotspot_add_fillers(walk, step, false);
	barrier(); /* the verifier need not tell the paths so far apart */
	hotspot_send_frame(collection, step, vm);
	if (step->needs_site)
		hotspot_add_fillers(walk, step, true);
	return true;
}
