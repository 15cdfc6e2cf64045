/* Names the frames of finished walks, and makes their records. */
#include <sys/param.h>

#include "daemon/process/refusal.h"
#include "daemon/stacks/checking.h"
#include "daemon/stacks/stages.h"

#define MAX_RUNTIME_BYTES (8 * MIB)

struct unnamed_stack {
	struct waiter waiter;
	struct walked_stack walked;
	uint32_t first_pending;
	struct checking checking;
	struct refusal *refusal; /* or NULL */
	bool may_get_names;	 /* if it comes again, once a failure has passed */
	size_t runtime_bytes;	 /* of the names that runtimes have made for it */
	struct unnamed_frame frames[];
};

/* The labels follow the frames. */
static size_t stack_size(const struct walked_stack *walked)
{
	return sizeof(struct unnamed_stack) + walked->frame_count * sizeof(struct unnamed_frame) +
	       walked->labels.size;
}

static int find_kernel_symbol(const struct resolver *resolver, const struct unnamed_stack *stack,
			      const struct unnamed_frame *frame, struct kernel_symbol *out)
{
	return kernel_symbols_find(resolver->kernel_symbols, code_address(frame),
				   stack->walked.time_ns, out);
}

static int name_by_runtime(struct resolver *resolver, const struct unnamed_stack *stack,
			   struct unnamed_frame *frame)
{
	const struct runtime *runtime = runtime_of(frame);
	struct module *module = frame->module;
	struct runtime_frame query = {.ip = frame->ip,
				      .flags = frame->flags,
				      .time_ns = stack->walked.time_ns,
				      .lines = stack->walked.tracker->options.lines};

	if (!module || !module->info || runtime_by_number(module->info->runtime) != runtime)
		return -ENOENT;
	/* A perf map does not say when an address was reused, so these stacks can't wait. */
	if (module->info->runtime == RUNTIME_NUMBER_jit)
		batching_suspend(resolver);
	return module_name_frame(module, &query, &frame->names);
}

/* Counts the names that a runtime makes, since no other budget covers them while a stack waits. */
static int name_within_budget(struct resolver *resolver, struct unnamed_stack *stack,
			      struct unnamed_frame *frame)
{
	int r = stack->runtime_bytes < MAX_RUNTIME_BYTES &&
				resolver->waiting_bytes < RESOLVER_MAX_WAITING
			? name_by_runtime(resolver, stack, frame)
			: -ENOSPC;
	size_t size = frame->names ? object_names_size(frame->names) : 0;

	stack->runtime_bytes += size;
	resolver->waiting_bytes += size;
	return r;
}

static bool look_up(struct resolver *resolver, struct unnamed_stack *stack,
		    struct unnamed_frame *frame)
{
	const struct module *module = frame->module;
	struct kernel_symbol symbol;
	int r = 0;

	if (frame->is_done)
		return true;
	if (frame->flags & FRAME_KERNEL)
		r = find_kernel_symbol(resolver, stack, frame, &symbol);
	else if (runtime_of(frame))
		r = name_within_budget(resolver, stack, frame);
	else if (module && module->object)
		r = object_names(module->object, code_address(frame) - module->bias,
				 stack->walked.tracker->options.lines, &frame->names);
	if (r != -EINPROGRESS && module && module->object)
		stack->may_get_names |= object_names_may_recover(module->object);
	if (r == JIT_FRAME_IS_NATIVE)
		frame->flags &= FRAME_RETURN | FRAME_GUESSED;
	frame->is_done = r != -EINPROGRESS;
	return frame->is_done;
}

/* Requests all missing names at once, so that they are batched. Returns whether all are there. */
static bool look_up_all(struct resolver *resolver, struct unnamed_stack *stack)
{
	uint32_t count = stack->walked.frame_count, first = count;

	for (uint32_t i = stack->first_pending; i < count; i++) {
		if (!look_up(resolver, stack, &stack->frames[i]) && first == count)
			first = i;
	}
	stack->first_pending = first;
	return first == count;
}

_Static_assert(WALK_MAX_FRAMES <= UINT16_MAX >> RECORD_FRAME_WORD_SHIFT, "an index fits");

/* The flags that say which of stackd_get_stack()'s words stands for one of a frame's functions. */
static uint16_t word_flags(const struct unnamed_frame *frame, uint32_t function)
{
	return (uint16_t)((frame->word + MIN(function, frame->fillers)) << RECORD_FRAME_WORD_SHIFT);
}

/* Returns false if the kernel's symbols are being read again. */
static bool add_kernel_frame(struct resolver *resolver, const struct unnamed_stack *stack,
			     const struct unnamed_frame *frame)
{
	struct plain_frame plain = {.kind = STACKD_FRAME_KERNEL,
				    .ip = frame->ip,
				    .address = frame->ip,
				    .flags = word_flags(frame, 0)};
	struct kernel_symbol symbol = {0};

	if (find_kernel_symbol(resolver, stack, frame, &symbol) == -EINPROGRESS)
		return false;
	if (symbol.is_gone)
		id_tracker_retire(stack->walked.tracker, stack->walked.id);
	else if (symbol.module && strcmp(symbol.module, "bpf") == 0)
		id_tracker_add_bpf_prog_frame(stack->walked.tracker, stack->walked.id,
					      code_address(frame));
	plain.function = symbol.function;
	plain.module = symbol.module;
	plain.build_id = symbol.build_id;
	plain.offset = symbol.function ? frame->ip - symbol.function_start : 0;
	record_builder_add_frame(resolver->builder, &plain);
	return true;
}

static void add_user_frame(struct resolver *resolver, const struct unnamed_frame *frame)
{
	const struct object_names *names = frame->names;
	const struct module *module = frame->module;
	const struct runtime *runtime = runtime_of(frame);
	bool has_ip = !runtime || (runtime->traits & RUNTIME_HAS_IP);
	uint16_t flags = frame->flags & FRAME_GUESSED ? RECORD_FRAME_GUESSED : 0;
	struct plain_frame plain = {.kind = runtime ? runtime->kind : STACKD_FRAME_NATIVE,
				    .ip = has_ip ? frame->ip : 0,
				    .flags = flags | word_flags(frame, 0)};

	if (names && names->kind)
		plain.kind = names->kind;
	if (module && *module->path)
		plain.module = module->path;
	if (names && names->module)
		plain.module = names->module;
	if (module && module->object) {
		plain.address = has_ip ? frame->ip - module->bias : 0;
		plain.build_id = object_build_id(module->object);
	}
	if (!names || !module) {
		record_builder_add_frame(resolver->builder, &plain);
		return;
	}
	for (uint32_t i = 0; i < names->count && (!frame->is_cut || i <= frame->fillers); i++) {
		bool inlined = i + 1 < names->count;

		plain.function = names->symbols[i].function;
		plain.file = names->symbols[i].file;
		plain.line = names->symbols[i].line;
		plain.flags = flags | word_flags(frame, i) | (inlined ? RECORD_FRAME_INLINED : 0);
		plain.flags |= inlined && names->guesses_inlines ? RECORD_FRAME_GUESSED : 0;
		plain.offset = plain.function && has_ip && !inlined
				       ? frame->ip - module->bias - names->function_start
				       : 0;
		record_builder_add_frame(resolver->builder, &plain);
	}
}

/* It has a name for the sake of clients that don't know its kind. */
static void add_gap(struct resolver *resolver, const struct unnamed_frame *frame)
{
	struct plain_frame gap = {
		.kind = STACKD_FRAME_GAP, .function = "[gap]", .flags = word_flags(frame, 0)};

	record_builder_add_frame(resolver->builder, &gap);
}

/* A traced process chose these bytes, so a label that is not whole counts as cut. */
static void add_labels(struct resolver *resolver, const struct walked_stack *walked)
{
	const char *key = (const char *)walked->labels.data, *end = key + walked->labels.size;

	while (key < end) {
		const char *key_end = memchr(key, '\0', end - key);
		const char *value_end =
			key_end ? memchr(key_end + 1, '\0', end - key_end - 1) : NULL;

		if (!value_end)
			break;
		record_builder_add_label(resolver->builder, key, key_end + 1);
		key = value_end + 1;
	}
	if (walked->labels_cut || key < end)
		record_builder_cut_labels(resolver->builder);
}

static bool is_hidden_wrapper(const struct unnamed_frame *frame)
{
	return frame->names && frame->names->is_wrapper && (frame->flags & FRAME_RETURN);
}

/* After the walk has gone astray, at `first`. */
static void add_interpreted_frames(struct resolver *resolver, const struct unnamed_stack *stack,
				   uint32_t first)
{
	bool has_gap = false;

	for (uint32_t i = first; i < stack->walked.frame_count; i++) {
		if (!is_interpreted(&stack->frames[i]))
			continue;
		if (!has_gap)
			add_gap(resolver, &stack->frames[i]);
		has_gap = true;
		add_user_frame(resolver, &stack->frames[i]);
	}
}

/* Returns false if the kernel's symbols are being read again. */
static bool add_frames(struct resolver *resolver, const struct unnamed_stack *stack)
{
	for (uint32_t i = 0; i < stack->walked.frame_count; i++) {
		const struct unnamed_frame *frame = &stack->frames[i];

		if (frame->link == LINK_BROKEN) {
			add_interpreted_frames(resolver, stack, i);
			break;
		}
		if (frame->link == LINK_GAP || (frame->flags & FRAME_GAP))
			add_gap(resolver, frame);
		if ((frame->flags & FRAME_GAP) ||
		    (i > 0 && !stack->walked.mode && is_hidden_wrapper(frame)))
			continue;
		if (!(frame->flags & FRAME_KERNEL))
			add_user_frame(resolver, frame);
		else if (!add_kernel_frame(resolver, stack, frame))
			return false;
	}
	return true;
}

static enum stackd_end public_end(const struct unnamed_stack *stack)
{
	uint32_t end = stack->walked.end;

	/* Whatever ended a walk that had gone astray means nothing. */
	if (end == STACKD_END_COMPLETE || stack->checking.is_broken)
		end = stack->checking.end;
	if (stack->refusal && !(stack->walked.mode & WALK_NATIVE) &&
	    (end == STACKD_END_COMPLETE || end == STACKD_END_NO_UNWIND_INFO ||
	     end == STACKD_END_NO_MAPPING || end == STACKD_END_BAD_FRAME))
		return STACKD_END_RUNTIME_UNSUPPORTED;
	return is_unreadable_cause(end) ? STACKD_END_RUNTIME_UNREADABLE : end;
}

static void add_refusal(struct resolver *resolver, const struct refusal *refusal)
{
	record_builder_add_refusal(resolver->builder,
				   &(struct plain_refusal){refusal->text, refusal->runtime,
							   refusal->version,
							   refusal->is_suspected});
}

static bool try_send(struct resolver *resolver, struct unnamed_stack *stack)
{
	const struct walked_stack *walked = &stack->walked;
	const struct record_stack *record;

	if (!look_up_all(resolver, stack) ||
	    !checking_run(&stack->checking, stack->frames, walked->frame_count,
			  walked->end == STACKD_END_COMPLETE))
		return false;
	record_builder_begin(resolver->builder, walked->id, walked->canonical_id,
			     public_end(stack));
	if (stack->refusal)
		add_refusal(resolver, stack->refusal);
	add_labels(resolver, walked);
	if (!add_frames(resolver, stack))
		return false;
	if (stack->may_get_names || stack->checking.may_recover)
		id_tracker_add_bpf_prog_frame(walked->tracker, walked->id, ADDRESS_OF_UNNAMED);
	record = record_builder_finish(resolver->builder);
	resolver->ends[record->end % RESOLVER_ENDS]++;
	if (record->end == STACKD_END_RUNTIME_UNREADABLE)
		resolver->causes[walked->end]++;
	id_tracker_resolve(walked->tracker, record);
	return true;
}

static void stack_free(struct resolver *resolver, struct unnamed_stack *stack)
{
	waiting_remove(&resolver->waiting, stack->walked.tracker, &stack->waiter);
	resolver->waiting_bytes -= stack_size(&stack->walked) + stack->runtime_bytes;
	for (uint32_t i = 0; i < stack->walked.frame_count; i++) {
		if (stack->frames[i].names)
			object_names_unref(stack->frames[i].names);
		module_unref(stack->frames[i].module);
	}
	free(stack->refusal);
	free(stack);
}

static void drop(struct resolver *resolver, struct waiter *waiter)
{
	stack_free(resolver, CONTAINER_OF(waiter, struct unnamed_stack, waiter));
}

static void retry(struct resolver *resolver, struct waiter *waiter)
{
	struct unnamed_stack *stack = CONTAINER_OF(waiter, struct unnamed_stack, waiter);

	/* While the first name is missing, the others need not be looked at. */
	if (stack->first_pending < stack->walked.frame_count &&
	    !look_up(resolver, stack, &stack->frames[stack->first_pending]))
		return;
	if (try_send(resolver, stack))
		stack_free(resolver, stack);
}

/* See bpf/runtimes/core/native.h. Outside the runtime's file, such a frame gets no name. */
static void unmark_machine_frame(struct unnamed_frame *frame)
{
	const struct runtime *runtime = runtime_of(frame);

	if (!runtime || (runtime->traits & RUNTIME_HAS_IP))
		return;
	frame->flags &= FRAME_RETURN | FRAME_GUESSED;
	if (frame->module && frame->module->object)
		return;
	frame->flags |= frame_flags(RUNTIME_NUMBER_jit, 0);
	frame->is_done = true;
}

/* Leaves the fillers out. */
static void take_frames(struct processes *processes, struct unnamed_stack *stack,
			const struct walked_stack *walked, const struct walk_frame *frames)
{
	struct unnamed_frame *last = NULL, *frame = stack->frames;

	for (uint32_t i = 0; i < walked->frame_count; i++) {
		if (last && is_filler(&frames[i])) {
			last->fillers++;
			continue;
		}
		frame->ip = frames[i].ip;
		frame->flags = frames[i].flags;
		frame->word = (uint16_t)i;
		frame->module = module_ref(last && frames[i].module == frames[last->word].module
						   ? last->module
						   : processes_module(processes, frames[i].module));
		if (walked->names && walked->names[i]) {
			frame->names = object_names_ref(walked->names[i]);
			frame->is_done = true;
		}
		if (walked->mode & WALK_NATIVE)
			unmark_machine_frame(frame);
		last = frame++;
	}
	if (last && (walked->mode & WALK_FILLED) && walked->end == STACKD_END_MAX_DEPTH)
		last->is_cut =
			runtime_has_trait(frame_runtime(last->flags), RUNTIME_COUNTS_INLINED);
	stack->walked.frame_count = (uint32_t)(frame - stack->frames);
}

static struct refusal *find_refusal(struct processes *processes, const struct unnamed_stack *stack)
{
	const struct walked_stack *walked = &stack->walked;
	struct refusal_search search = {0};

	for (uint32_t i = 0; i < walked->frame_count; i++)
		refusal_search_add(&search, processes, stack->frames[i].module);
	return refusal_find(&search, processes, walked->pid, walked->time_ns,
			    walked->end == STACKD_END_RUNTIME_UNSUPPORTED);
}

void naming_add(struct resolver *resolver, const struct walked_stack *walked,
		const struct walk_frame *frames)
{
	struct processes *processes = resolver->processes;
	struct unnamed_stack *stack = calloc(1, stack_size(walked));

	if (!stack) {
		id_tracker_lose(walked->tracker, walked->id);
		return;
	}
	stack->walked = *walked;
	take_frames(processes, stack, walked, frames);
	stack->refusal = find_refusal(processes, stack);
	stack->walked.labels.data = (const uint8_t *)&stack->frames[stack->walked.frame_count];
	if (walked->labels.size)
		memcpy(&stack->frames[stack->walked.frame_count], walked->labels.data,
		       walked->labels.size);
	walked = &stack->walked;
	/* PERF_RECORD_KSYMBOL, which names BPF programs, comes through the same perf rings. */
	if (walked->frame_count && (frames[0].flags & FRAME_KERNEL))
		processes_catch_up(processes, walked->time_ns);

	stack->waiter = (struct waiter){.time_ns = walked->time_ns, .retry = retry, .drop = drop};
	waiting_add(&resolver->waiting, walked->tracker, &stack->waiter);
	resolver->waiting_bytes += stack_size(walked);
	if (try_send(resolver, stack)) {
		stack_free(resolver, stack);
	} else if (!resolver_can_keep(resolver, stack_size(walked) + stack->runtime_bytes)) {
		id_tracker_lose(walked->tracker, walked->id);
		stack_free(resolver, stack);
	}
}
