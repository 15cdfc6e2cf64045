/*
 * Caches the tag and line of a frame. Finding them takes a dozen reads, and making the key two.
 *
 * Addresses are reused, but the serial number of a method's definition is not, within a process. A
 * definition keeps its code alive, with the blocks in that, and has one class unless it is shared.
 * So the number and a pc settle the label, the file and the line. They don't for an eval, whose
 * code can be freed before its method's, or for a class that may yet get a name.
 */
#pragma once

#include "bpf/runtimes/ruby/classes.h"

#define RUBY_KNOWN_FRAMES 16384
#define RUBY_LINE_MASK ((__u64)FRAME_DETAIL_MAX)

/* What is read of a method's definition. */
#define RUBY_DEFINITION_SIZE 48

struct ruby_known_frame {
	__u64 tag;
	__u64 check; /* above the line. It covers the tag, so a torn entry does not pass. */
};

ARRAY_MAP(ruby_known, BPF_MAP_TYPE_ARRAY, 0, RUBY_KNOWN_FRAMES, struct ruby_known_frame);

/* Forked workers repeat each other's numbers. A tag holds only while the worker has its records. */
static __always_inline void ruby_begin_keys(struct ruby_work *work,
					    const struct attachment *attachment)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __u64 *secret = work->shared.key;

	hash_begin(work->process_key, secret);
	hash_add(work->process_key, secret, task->group_leader->start_time, task->tgid);
	hash_add(work->process_key, secret, task->self_exec_id, work->shared.user);
	hash_add(work->process_key, secret, attachment->module, attachment->generation);
}

/* Adds `frame` to `key`, after ruby_find_method(). Returns whether it can have a key. */
GLOBAL_SUBPROG int ruby_extend_key(struct ruby_work *work, const struct ruby_info *info)
{
	__u64 owner, definition;

	if (!work || !info || !work->method)
		return false;
	owner = RUBY_WORD(work, info->layout.method_owner);
	definition = RUBY_WORD(work, info->layout.method_definition);
	if (!read_user(work->copy, RUBY_DEFINITION_SIZE, definition) ||
	    (work->copy[0] & info->layout.definition_shared))
		return false;
	hash_add(work->key, work->shared.key, work->method, owner);
	hash_add(work->key, work->shared.key, RUBY_WORD(work, info->layout.definition_serial),
		 definition);
	hash_add(work->key, work->shared.key, work->frame.pc, work->frame.iseq);
	return true;
}

/*
 * Sets `key` for the frame at `next`. Gives the address of the site that the key assumes, or 0. A C
 * function has the file and line of its caller, so its key covers that too.
 */
static __always_inline __u64 ruby_make_key(struct ruby_work *work, const struct ruby_info *info)
{
	__u64 address = work->next;

	__builtin_memcpy(work->key, work->process_key, sizeof(work->key));
	for (int i = 0; i < 2 && address < work->bottom; i++) {
		if (!ruby_read_frame(work, info, address) ||
		    work->frame.kind == RUBY_FRAME_IS_HIDDEN)
			return 0;
		ruby_find_method(work, info);
		if (!ruby_extend_key(work, info))
			return 0;
		if (work->frame.kind == RUBY_FRAME_IS_CODE)
			return address;
		address += info->layout.frame_size;
	}
	return 0;
}

static __always_inline __u64 ruby_check_of(const struct ruby_work *work, __u64 tag)
{
	return (work->key[0] + tag * work->shared.key[0]) & ~RUBY_LINE_MASK;
}

/* Looks up `key`. Gives the line and sets the tag, or gives 0. */
static __always_inline int ruby_cache_get(struct ruby_work *work)
{
	const volatile struct ruby_known_frame *known;
	__u64 tag, line;

	known = array_at(&ruby_known, work->key[1] % RUBY_KNOWN_FRAMES);
	if (!known)
		return 0;
	tag = known->tag;
	line = known->check ^ ruby_check_of(work, tag);
	if (line > RUBY_LINE_MASK)
		return 0;
	work->shared.tag = tag;
	return line;
}

/* Whether `code` is a method's own, or a block in that, and so lives as long as the method. */
static __always_inline bool ruby_lives_with_method(const struct ruby_work *work,
						   const struct ruby_info *info)
{
	__u64 body;
	__u32 type;

	type = work->code.type;
	body = work->code.body;
	for (int i = 0; i < RUBY_MAX_NESTING && type == RUBY_CODE_BLOCK; i++)
		type = ruby_read_parent(&info->layout, &body);
	return type == RUBY_CODE_METHOD;
}

/* Stores the frame that was identified last, unless it lacks what may be found another time. */
static __always_inline void ruby_cache_put(const struct ruby_work *work)
{
	const struct interpreter_text *texts;
	struct ruby_known_frame *known;

	if (work->keyed_site != work->site || !work->site_lasts || !work->line)
		return;
	texts = work->shared.texts;
	if (work->shared.tag == INTERPRETER_NO_TAG || !texts[INTERPRETER_NAME].size ||
	    !texts[INTERPRETER_SCOPE].size || !texts[INTERPRETER_FILE].size)
		return;
	known = array_at(&ruby_known, work->key[1] % RUBY_KNOWN_FRAMES);
	if (known)
		*known = (struct ruby_known_frame){
			work->shared.tag, ruby_check_of(work, work->shared.tag) | work->line};
}
