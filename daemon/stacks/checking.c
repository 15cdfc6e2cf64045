#include "daemon/stacks/checking.h"

#include "daemon/worker/protocol/calls.h"

_Static_assert(STACKD_END_COMPLETE == 0, "a new `struct checking` has found nothing wrong");

static bool is_in_file(const struct unnamed_frame *frame)
{
	return frame && !runtime_of(frame) && frame->module && frame->module->object;
}

static uint64_t file_address(const struct unnamed_frame *frame)
{
	return code_address(frame) - frame->module->bias;
}

/* A runtime that unwinds its own code knows its frames, and may leave some out. */
static bool is_unwound_by_runtime(const struct unnamed_frame *frame)
{
	const struct runtime_info *info = frame->module ? frame->module->info : NULL;

	if (!info || !info->supported || info->runtime == RUNTIME_NUMBER_jit ||
	    (runtime_by_number(info->runtime)->traits & RUNTIME_INTERPRETER))
		return false;
	return !is_in_file(frame) || runtime_role_at(info, file_address(frame));
}

static bool needs_check(const struct unnamed_frame *callee, const struct unnamed_frame *caller)
{
	if (caller->flags & FRAME_GUESSED)
		return true;
	if (!callee || !(caller->flags & FRAME_RETURN) || (caller->flags & FRAME_KERNEL))
		return false;
	if (callee->module && callee->module->object &&
	    (!callee->names || !callee->names->lacks_cfi))
		return false;
	return !is_unwound_by_runtime(callee);
}

/* Returns an enum call_verdict, or -EINPROGRESS. Without an answer the stack is not proven. */
static int ask(struct checking *checking, const struct unnamed_frame *frame,
	       struct call_question question, uint32_t *name_hash)
{
	struct object *object = frame->module->object;
	struct call_answer answer;
	int r = object_ask_call(object, &question, &answer);

	if (r == -EINPROGRESS)
		return r;
	if (r < 0) {
		checking->end = checking->end ?: module_end_after_failure(r);
		checking->may_recover |= object_names_may_recover(object);
		return CALL_POSSIBLE;
	}
	if (name_hash)
		*name_hash = answer.name_hash;
	return (int)answer.verdict;
}

static int check_call(struct checking *checking, const struct unnamed_frame *callee,
		      const struct unnamed_frame *caller)
{
	struct call_question question = {CALL_BEFORE_RETURN, 0, CALL_ELSEWHERE};
	uint32_t name_hash = 0;
	int verdict;

	/* A signal's trampoline follows no call. */
	if (!is_in_file(caller) || !(caller->flags & FRAME_RETURN) || is_unwound_by_runtime(caller))
		return CALL_POSSIBLE;
	question.from = caller->ip - caller->module->bias;
	if (is_in_file(callee) && callee->module == caller->module)
		question.to = file_address(callee);
	verdict = ask(checking, caller, question, &name_hash);
	if (verdict == CALL_IMPOSSIBLE && !callee)
		return CALL_POSSIBLE;
	if (verdict != CALL_BY_IMPORT || !is_in_file(callee))
		return verdict;
	question = (struct call_question){CALL_OF_EXPORT, name_hash, file_address(callee)};
	return ask(checking, callee, question, NULL);
}

/* This shows a missing caller even where the call that was found instead could lead anywhere. */
static int check_record(struct checking *checking, const struct unnamed_frame *callee,
			const struct unnamed_frame *caller)
{
	struct call_question question = {.subject = CALL_HAS_RECORD};

	if (!(caller->flags & FRAME_GUESSED) || !is_in_file(callee) ||
	    is_unwound_by_runtime(callee))
		return CALL_POSSIBLE;
	question.from = callee->ip - callee->module->bias;
	question.to = file_address(callee);
	return ask(checking, callee, question, NULL);
}

/* `callee` is NULL if it is unknown. Returns an enum frame_link, or -EINPROGRESS. */
static int check_pair(struct checking *checking, const struct unnamed_frame *callee,
		      const struct unnamed_frame *caller, bool is_root)
{
	int call = check_call(checking, callee, caller);
	int record = check_record(checking, callee, caller);

	if (call < 0 || record < 0)
		return -EINPROGRESS;
	/* makecontext() and its like plant the return address into their root. */
	if (call == CALL_ABSENT && !is_root)
		return LINK_BROKEN;
	return call == CALL_IMPOSSIBLE || record == CALL_IMPOSSIBLE ? LINK_GAP : LINK_SOUND;
}

bool checking_run(struct checking *checking, struct unnamed_frame *frames, uint32_t count,
		  bool ends_at_root)
{
	struct unnamed_frame *callee = NULL;
	bool is_done = true;

	for (struct unnamed_frame *frame = frames; frame < frames + count; frame++) {
		if (frame_runtime(frame->flags) && is_interpreted(frame))
			continue;
		if (!frame->is_checked && needs_check(callee, frame)) {
			int link = check_pair(checking, callee, frame,
					      ends_at_root && frame == frames + count - 1);

			frame->is_checked = link >= 0;
			is_done &= link >= 0;
			/* An interpreter's frames come before the native frame that runs them. */
			if (link > LINK_SOUND) {
				(callee ? callee + 1 : frame)->link = (uint8_t)link;
				frame->flags |= FRAME_GUESSED;
				checking->is_broken |= link == LINK_BROKEN;
				checking->end = STACKD_END_NO_UNWIND_INFO;
			}
		}
		callee = frame->flags & (FRAME_KERNEL | FRAME_GAP) ? NULL : frame;
	}
	return is_done;
}
