/*
 * A sub's name and package, as `caller` gives them, and a statement's file. See Perl's gv.h and
 * hv.h.
 */
#pragma once

#include "bpf/runtimes/perl/work.h"

/* A file's glob is named "_<" and the path. */
#define PERL_FILE_PREFIX 2

/* The encoding of a shared string that is not UTF-8. */
#define PERL_LATIN_1 1

/* Returns the value's type, which is 0 if it can't be read. */
static __always_inline __u32 perl_read_value(struct perl_value *value, __u64 address)
{
	read_user(value, sizeof(*value), address);
	return value->flags & PERL_SVTYPEMASK;
}

static __always_inline __u64 perl_package_name(struct perl_work *work,
					       const struct perl_layout *layout, __u64 package)
{
	struct perl_value hash;
	__u64 name;

	if (perl_read_value(&hash, package) != PERL_SVt_PVHV || !(hash.flags & PERL_SVf_OOK))
		return 0;
	perl_copy(work, hash.body);
	name = PERL_FIELD(__u64, work, layout->package_name);
	return PERL_FIELD(__u32, work, layout->package_name_count) ? read_user_word(name) : name;
}

/* Sets `name`, and returns the package. A glob that another was assigned to has that one's. */
static __always_inline __u64 perl_describe_glob(struct perl_work *work,
						const struct perl_layout *layout, __u64 address)
{
	struct perl_value glob;
	__u64 effective;

	work->name = 0;
	if (perl_read_value(&glob, address) != PERL_SVt_PVGV)
		return 0;
	effective = read_user_word(glob.content + layout->glob_effective);
	if (effective && effective != address)
		glob.body = read_user_word(effective);
	perl_copy(work, glob.body);
	work->name = PERL_FIELD(__u64, work, layout->glob_name);
	return PERL_FIELD(__u64, work, layout->glob_package);
}

/* Sets `sub`, `root`, `name`, `package` and `traits`. Returns whether the context has a sub. */
GLOBAL_SUBPROG int perl_describe_sub(struct perl_work *work, const struct perl_layout *layout)
{
	struct perl_value sub;
	const __u8 *body;
	__u32 type, flags;
	__u64 package;

	if (!work || !layout || !work->context.sub)
		return false;
	if (work->context.sub == work->sub)
		return true;
	type = perl_read_value(&sub, work->context.sub);
	if (type != PERL_SVt_PVCV && type != PERL_SVt_PVFM)
		return false;
	body = interpreter_view(&work->shared, INTERPRETER_KIND_CODE, sub.body,
				INTERPRETER_STRUCT_SIZE);
	if (!body)
		return false;
	work->sub = work->context.sub;
	work->root = INTERPRETER_FIELD(__u64, body, layout->sub_root);
	work->name = INTERPRETER_FIELD(__u64, body, layout->sub_glob);
	package = INTERPRETER_FIELD(__u64, body, layout->sub_package);
	flags = INTERPRETER_FIELD(__u32, body, layout->sub_flags);
	if (!(flags & layout->is_named))
		package = perl_describe_glob(work, layout, work->name);
	work->traits = PERL_IS_SUB;
	if (flags & layout->is_lexical)
		package = 0;
	if (package != work->package_hash)
		work->package = perl_package_name(work, layout, package);
	work->package_hash = package;
	if (!work->package && !(flags & layout->is_lexical))
		work->traits = PERL_IS_ORPHAN;
	return true;
}

/* Makes a shared string, or none, a field. */
static __always_inline void perl_read_key(struct interpreter_work *shared, __u64 field, __u64 key)
{
	struct interpreter_text *text = &shared->texts[field];
	__u64 length, flags;
	const __u8 *view;

	if (key == text->object)
		return;
	interpreter_clear_text(shared, field);
	view = key ? interpreter_view(shared, field, key, INTERPRETER_STRUCT_SIZE) : NULL;
	if (!view)
		return;
	length = INTERPRETER_FIELD(__u32, view, PERL_KEY_LENGTH);
	flags = PERL_KEY_TEXT + length + 1;
	flags = flags < INTERPRETER_STRUCT_SIZE ? INTERPRETER_FIELD(__u8, view, flags)
						: read_user_word(key + flags);
	if (!interpreter_read_text(shared, field, key + PERL_KEY_TEXT, length))
		return;
	text->object = key;
	if (!(flags & PERL_HVhek_UTF8)) {
		text->encoding = PERL_LATIN_1;
		text->hash++;
	}
}

/* With threads a file's name is a C string. One byte more than is kept shows that it is cut. */
GLOBAL_SUBPROG int perl_read_path(struct collection *collection, struct interpreter_work *shared,
				  __u64 path)
{
	__s64 size;

	if (!collection || !shared)
		return false;
	size = bpf_probe_read_user_str(collection->memory, INTERPRETER_MAX_TEXT + 2, (void *)path);
	if (size-- <= 1)
		return false;
	shared->texts[INTERPRETER_FILE] = (struct interpreter_text){
		.data = path, .size = size, .encoding = INTERPRETER_BYTES};
	interpreter_hash_text(shared, INTERPRETER_FILE, (const void *)collection->memory,
			      at_most(size, INTERPRETER_MAX_TEXT));
	return true;
}

static __always_inline bool perl_read_file_glob(struct interpreter_work *shared,
						const struct perl_layout *layout, __u64 glob)
{
	__u64 key = read_user_word(read_user_word(glob) + layout->glob_name);
	__u64 length = (__u32)read_user_word(key + PERL_KEY_LENGTH);

	return length > PERL_FILE_PREFIX &&
	       interpreter_read_text(shared, INTERPRETER_FILE,
				     key + PERL_KEY_TEXT + PERL_FILE_PREFIX,
				     length - PERL_FILE_PREFIX);
}

/* `file` is what a cop has, or 0. */
static __always_inline void perl_read_file(const struct perl_loop *loop, __u64 file)
{
	struct interpreter_work *shared = &loop->work->shared;

	if (file == shared->texts[INTERPRETER_FILE].object)
		return;
	if (loop->info->threaded ? perl_read_path(loop->collection, shared, file)
				 : perl_read_file_glob(shared, &loop->info->layout, file))
		shared->texts[INTERPRETER_FILE].object = file;
	else
		interpreter_clear_text(shared, INTERPRETER_FILE);
}
