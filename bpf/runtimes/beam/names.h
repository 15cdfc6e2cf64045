/* Gives a frame its tag, and sends the symbol records of a new one. */
#pragma once

#include "bpf/runtimes/beam/work.h"

/* From index.h. */
#define BEAM_ATOMS_PER_PAGE 1024

/* From beam_code.h. */
#define BEAM_LINE_BITS 24

/* In bytes: how much of a list is read at once, and in all. */
#define BEAM_CELLS_SIZE 512
#define BEAM_MAX_LIST (INTERPRETER_MAX_TEXT * sizeof(struct beam_cell))

/* A header with which a binary begins is below this. No text starts with so many zeros. */
#define BEAM_MAX_BINARY_HEADER 0x10000

/*
 * From OTP 28 an atom's name is a binary. After its header a short one has its size in bits and its
 * bytes, and a long one a pointer to them. See erts_atom_get_name() in atom.c.
 */
static __always_inline __u64 beam_atom_text(struct beam_work *work, __u64 name, __u64 length)
{
	__u64 binary = name - BEAM_TAG_BOXED, second;

	if (binary % sizeof(__u64) || beam_word(work, binary) >= BEAM_MAX_BINARY_HEADER)
		return name;
	second = beam_word(work, binary + sizeof(__u64));
	return second == length * 8 ? binary + 2 * sizeof(__u64) : second & ~(__u64)BEAM_TAG_MASK;
}

static __always_inline void beam_locate_atom(struct beam_work *work,
					     const struct attachment *attachment, __u64 term,
					     struct interpreter_text *text)
{
	const struct beam_info *info = (const struct beam_info *)attachment->info.data;
	__u64 index = term >> BEAM_ATOM_BITS;
	__u64 at = beam_word(work, attachment->bias + info->atom_pages);

	at = beam_word(work, at + index / BEAM_ATOMS_PER_PAGE * sizeof(__u64));
	at = beam_word(work, at + index % BEAM_ATOMS_PER_PAGE * sizeof(__u64)) + info->atom_length;
	text->size = beam_number(work, at, sizeof(__u16));
	text->data = beam_atom_text(work, beam_word(work, at + sizeof(__u64)), text->size);
	text->encoding = INTERPRETER_BYTES;
}

/*
 * Sets the tag of the function at `site.mfa` in the file at `file`, or INTERPRETER_NO_TAG if its
 * records can't be sent. `identity` stands for the function.
 */
static __always_inline void beam_identify(struct collection *collection, struct beam_work *work,
					  const struct attachment *attachment, __u64 identity)
{
	struct interpreter_text *texts;
	__u64 hash[2], key;

	hash_begin(hash, attachment->secret);
	hash_add(hash, attachment->secret, work->image, identity);
	hash_add(hash, attachment->secret, work->file.digest, 0);
	work->shared.tag = hash[0] ?: 1;
	key = tag_mix(hash[1], (__u64)attachment->generation << 32 | attachment->module);
	if (memo_get(collection->cache_key, key, &hash[0], &hash[1]))
		return;
	texts = work->shared.texts;
	beam_locate_atom(work, attachment, beam_word(work, work->site.mfa),
			 &texts[INTERPRETER_SCOPE]);
	beam_locate_atom(work, attachment,
			 beam_word(work, work->site.mfa + offsetof(struct beam_mfa, function)),
			 &texts[INTERPRETER_NAME]);
	work->shared.traits = beam_word(work, work->site.mfa + offsetof(struct beam_mfa, arity));
	texts[INTERPRETER_LINES] =
		(struct interpreter_text){.data = work->file.start,
					  .size = work->file.end - work->file.start,
					  .encoding = work->file.end ? INTERPRETER_BYTES : 0};
	if (!work->has_failed && interpreter_send_code(collection, &work->shared, attachment))
		memo_put(key, 0, 0);
	else
		work->shared.tag = INTERPRETER_NO_TAG;
}

/*
 * A file's name is a literal list. copy_struct() has put its cells side by side, the first at the
 * top. This moves `file.start` down over some of them.
 */
LOOP_CALLBACK(beam_hash_cells, const struct beam_loop *loop)
{
	struct beam_work *work = loop->work;
	__u64 cell = work->file.start - sizeof(struct beam_cell), digest = work->file.digest;
	__u64 below = at_most(cell % WALK_PAGE_SIZE, BEAM_CELLS_SIZE - sizeof(struct beam_cell));
	__u8 *copy = (__u8 *)loop->memory->code;
	__u64 low = cell - below;
	bool goes_on = true;

	if (!read_user(copy, below + sizeof(struct beam_cell), low)) {
		work->has_failed = true;
		return true;
	}
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < BEAM_CELLS_SIZE / sizeof(struct beam_cell); i++) {
		const struct beam_cell *it = (const void *)copy + wrap(cell - low, BEAM_CELLS_SIZE);

		digest = digest * 0x9e3779b97f4a7c15ULL + it->head;
		cell -= sizeof(*it);
		goes_on = it->tail == cell + BEAM_TAG_LIST;
		if (!goes_on || cell < low)
			break;
	}
	work->file.start = cell + sizeof(struct beam_cell);
	work->file.digest = digest;
	return !goes_on || work->file.end - work->file.start > BEAM_MAX_LIST;
}

/* Sets `line` and `file` for the site. */
static __always_inline void beam_read_location(struct beam_work *work, struct beam_memory *memory)
{
	const struct beam_site *site = &work->site;
	__u32 location =
		site->location_size ? beam_number(work, site->location, site->location_size) : 0;
	__u64 slot = site->files + (location >> BEAM_LINE_BITS) * sizeof(__u64);
	struct beam_loop loop = {work, memory};
	struct beam_digest *known = beam_digest_of(memory, slot);

	work->file = (struct beam_digest){.address = slot};
	work->line = location % (1 << BEAM_LINE_BITS);
	if (!location)
		return;
	if (known->address == slot) {
		work->file = *known;
		return;
	}
	work->file.end = beam_word(work, slot) - BEAM_TAG_LIST + sizeof(struct beam_cell);
	work->file.start = work->file.end;
	bpf_loop(2 * BEAM_MAX_LIST / BEAM_CELLS_SIZE, beam_hash_cells, &loop, 0);
	if (!work->has_failed)
		*known = work->file;
}
