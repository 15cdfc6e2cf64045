/* A sub's name and package, as `caller` gives them, and a statement's file. */
#pragma once

#include "work.h"

/* A file's glob is named "_<" and the path. */
#define PERL_FILE_PREFIX 2

/* The encoding of a shared string that is not UTF-8. */
#define PERL_LATIN_1 1

/* Returns the value's type, which is 0 if it can't be read. */
static __always_inline __u32 perl_read_value(struct perl_value *value, __u64 address)
{
	bpf_probe_read_user(value, sizeof(*value), (void *)address);
	return value->flags & PERL_SVTYPEMASK;
}

static __always_inline __u64 perl_package_name(const struct perl_layout *layout, __u64 package)
{
	struct perl_value hash;
	__u64 name;

	if (perl_read_value(&hash, package) != PERL_SVt_PVHV || !(hash.flags & PERL_SVf_OOK))
		return 0;
	name = interpreter_read(hash.body + layout->package_name);
	return (__u32)interpreter_read(hash.body + layout->package_name_count)
		       ? interpreter_read(name)
		       : name;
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
	effective = interpreter_read(glob.content + layout->glob_effective);
	if (effective && effective != address)
		glob.body = interpreter_read(effective);
	work->name = interpreter_read(glob.body + layout->glob_name);
	return interpreter_read(glob.body + layout->glob_package);
}

/* Sets `sub`, `root`, `name`, `package` and `traits`. Returns whether the context has a sub. */
WALK_FUNCTION int perl_describe_sub(struct perl_work *work, const struct perl_layout *layout)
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
	work->package = 0;
	work->traits = PERL_IS_SUB;
	if (flags & layout->is_lexical)
		return true;
	work->package = perl_package_name(layout, package);
	if (!work->package)
		work->traits = PERL_IS_ORPHAN;
	return true;
}

/* Makes a shared string, or none, a field. */
static __always_inline void perl_read_key(struct interpreter_work *shared, __u64 field, __u64 key)
{
	struct interpreter_text *text = &shared->texts[field];
	__u64 length;
	__u8 flags;

	if (key == text->object)
		return;
	interpreter_clear_text(shared, field);
	if (!key)
		return;
	length = (__u32)interpreter_read(key + PERL_KEY_LENGTH);
	if (!interpreter_read_text(shared, field, key + PERL_KEY_TEXT, length))
		return;
	text->object = key;
	bpf_probe_read_user(&flags, sizeof(flags), (void *)(text->data + text->size + 1));
	if (!(flags & PERL_HVhek_UTF8)) {
		text->encoding = PERL_LATIN_1;
		text->hash++;
	}
}

/* `file` is what a cop has, or 0. */
static __always_inline void perl_read_file(const struct perl_loop *loop, __u64 file)
{
	struct interpreter_work *shared = &loop->work->shared;
	__u64 data = file;
	__s64 size;

	if (file == shared->texts[INTERPRETER_FILE].object)
		return;
	if (loop->facts->threaded) {
		/* One byte more than is kept shows that it is cut. */
		size = bpf_probe_read_user_str(loop->collection->memory, INTERPRETER_MAX_TEXT + 2,
					       (void *)file) -
		       1;
	} else {
		data = interpreter_read(interpreter_read(file) + loop->facts->layout.glob_name);
		size = (__s32)interpreter_read(data + PERL_KEY_LENGTH) - (__s64)PERL_FILE_PREFIX;
		data += PERL_KEY_TEXT + PERL_FILE_PREFIX;
	}
	if (size <= 0)
		interpreter_clear_text(shared, INTERPRETER_FILE);
	else if (interpreter_read_text(shared, INTERPRETER_FILE, data, size))
		shared->texts[INTERPRETER_FILE].object = file;
}
