/*
 * Finds the method and the assembly of compiled code, and sends them as symbol records, so that
 * names outlive the code. This follows src/coreclr/vm/method.hpp and debuginfostore.cpp in
 * dotnet/runtime.
 */
#pragma once

#include "bpf/runtimes/dotnet/work.h"

#define DOTNET_METHOD_KIND 7 /* in a MethodDesc's flags */
#define DOTNET_METHOD_DYNAMIC 7
#define DOTNET_METHOD_ALIGNMENT 8
#define DOTNET_TOKEN_BITS 12 /* of a row in the MethodDesc, and as many in its chunk */

/*
 * The first byte of a method's debug info tells what comes before the parts that are always there.
 */
#define DOTNET_HAS_PATCHPOINTS 1
#define DOTNET_HAS_RICH_INFO 2
#define DOTNET_SIZES_ROOM 16 /* for the sizes of those parts */

#define DOTNET_SENT_BUCKETS 4096

ARRAY_MAP(dotnet_sent, BPF_MAP_TYPE_ARRAY, 0, DOTNET_SENT_BUCKETS, struct sent_bucket);

/* Returns whether the record has been sent. With `make`, it first marks it as sent. */
GLOBAL_SUBPROG int dotnet_was_sent(__u64 attachment_key, __u64 identity, __u32 make)
{
	__u64 sent_marker = tag_mix(identity, attachment_key);
	struct sent_bucket *sent = array_at(&dotnet_sent, sent_marker % DOTNET_SENT_BUCKETS);

	if (!sent)
		return false;
	if (sent_bucket_has(sent, sent_marker))
		return true;
	if (make)
		sent_bucket_add(sent, sent_marker);
	return make != 0;
}

/*
 * Sets `cursor` to the metadata of the record's `image`, which lies as in its file or by sections.
 */
static __always_inline bool dotnet_find_metadata(struct dotnet_work *work)
{
	__u64 base, header, optional, section, cli;

	base = work->record.image;
	header = base + read_user_number(base + PE_HEADER_POINTER, 4);
	optional = header + PE_OPTIONAL_HEADER;
	section = optional + read_user_number(header + PE_OPTIONAL_SIZE, 2);
	optional += read_user_number(optional, 2) == PE_MAGIC_64 ? PE_DIRECTORIES_64
								 : PE_DIRECTORIES_32;
	cli = read_user_number(optional + PE_DIRECTORY_CLI * sizeof(__u64), 4);
	for (int i = 0; i < 2; i++) {
		work->cursor = base + read_user_number(base + cli + CLI_METADATA, 4);
		if (read_user_number(work->cursor, 4) == METADATA_SIGNATURE)
			return true;
		base += read_user_number(section + PE_SECTION_OFFSET, 4) -
			read_user_number(section + PE_SECTION_ADDRESS, 4);
	}
	return false;
}

/*
 * `cursor` is at the metadata. The MVID starts its stream #GUID, and a stream's header is its
 * offset, its size and its name.
 */
static __always_inline void dotnet_stamp_mvid(struct dotnet_work *work)
{
	const __u32 name = '#' | 'G' << 8 | 'U' << 16 | 'I' << 24, searched = 32;
	__u64 offset = 0;

	if (!read_user(work->halves, searched * sizeof(__u32), work->cursor))
		return;
	for (__u32 i = 2; i < searched && !offset; i++) {
		if (work->halves[i] == name)
			offset = work->halves[i - 2];
	}
	if (offset &&
	    read_user(work->words, DOTNET_MVID_WORDS * sizeof(__u64), work->cursor + offset))
		work->record.stamp += dotnet_digest(work->words, DOTNET_MVID_WORDS);
}

/*
 * Sets the record's `image` and `stamp` from `module`. One that was emitted at run time has none.
 */
GLOBAL_SUBPROG int dotnet_read_assembly(struct dotnet_work *work,
					const struct dotnet_layout *layout)
{
	if (!work || !layout || !dotnet_follow(work, &layout->module_image) ||
	    !read_user(work->words, sizeof(work->words), work->cursor))
		return false;
	work->record.image = work->cursor;
	work->record.stamp = dotnet_digest(work->words, DOTNET_STAMPED_WORDS);
	if (!work->is_lasting && dotnet_find_metadata(work))
		dotnet_stamp_mvid(work);
	return true;
}

static __always_inline __u64 dotnet_read_name(struct dotnet_work *work)
{
	const int words = DOTNET_MAX_NAME / sizeof(__u64);

	for (int i = 0; i < words; i++)
		work->words[i] = 0;
	if (bpf_probe_read_user_str(work->words, DOTNET_MAX_NAME, (void *)work->name) <= 1)
		return 0;
	return dotnet_digest(work->words, words);
}

/* Fills the rest of the symbol record of a compiled method, and sets the site's identity. */
GLOBAL_SUBPROG int dotnet_read_method(struct dotnet_work *work, const struct dotnet_layout *layout,
				      __u64 header)
{
	const __u64 mask = (1 << DOTNET_TOKEN_BITS) - 1;
	__u64 method, chunk, type, what;

	if (!work || !layout)
		return 0;
	method = read_user_word(header + layout->header_method);
	if ((read_user_number(method + layout->method_flags, 2) & DOTNET_METHOD_KIND) ==
	    DOTNET_METHOD_DYNAMIC) {
		work->is_lasting = false;
		work->record.kind = DOTNET_RECORD_DYNAMIC;
		work->name = read_user_word(method + layout->method_name);
		what = dotnet_read_name(work);
	} else {
		chunk = method - layout->chunk_size -
			read_user_number(method + layout->method_chunk_index, 1) *
				DOTNET_METHOD_ALIGNMENT;
		work->record.kind = DOTNET_RECORD_METHOD;
		work->record.row = (read_user_number(chunk + layout->chunk_token, 2) & mask)
					   << DOTNET_TOKEN_BITS |
				   (read_user_number(method + layout->method_token, 2) & mask);
		work->debug_info = read_user_word(header + layout->header_debug_info);
		type = read_user_word(chunk + layout->chunk_type);
		work->record.type_row = read_user_number(type + layout->type_row, 2);
		work->module = read_user_word(type + layout->type_module);
		what = (__u64)work->record.type_row << 32 | work->record.row;
		what = dotnet_read_assembly(work, layout)
			       ? tag_mix(work->record.stamp, what) + work->record.image
			       : 0;
	}
	if (what)
		work->site.identity = tag_mix(tag_mix(what, work->record.start), work->record.size);
	return 0;
}

/* Moves `debug_info` on to the sizes of its parts. Returns how much holds those and the first. */
static __always_inline int dotnet_locate_bounds(struct dotnet_work *work,
						const struct dotnet_layout *layout)
{
	__u64 at, flags, nibbles, size = 0;

	if (!work->debug_info)
		return 0;
	at = work->debug_info;
	flags = read_user_number(at++, 1);
	if (flags & DOTNET_HAS_PATCHPOINTS)
		at += layout->patchpoint_size +
		      read_user_number(at + layout->patchpoint_local_count, 4) * sizeof(__u32);
	if (flags & DOTNET_HAS_RICH_INFO)
		at += sizeof(__u32) + read_user_number(at, 4);
	work->debug_info = at;
	nibbles = read_user_number(at, 4);
	for (int i = 0; i < 8; i++, nibbles >>= 4) {
		size = size << 3 | (nibbles & 7);
		if (!(nibbles & 8))
			break;
	}
	return (int)size + DOTNET_SIZES_ROOM;
}

static __always_inline struct dotnet_symbol_record *
dotnet_begin_record(struct collection *collection, const struct dotnet_work *work, __u64 identity)
{
	struct dotnet_symbol_record *record =
		(struct dotnet_symbol_record *)collection->record.data;

	_Static_assert(sizeof(*record) + DOTNET_MAX_DEBUG_INFO <= sizeof(collection->record.data),
		       "the largest record fits");
	*record = work->record;
	record->tag = dotnet_tag(identity);
	return record;
}

static __always_inline __u64 dotnet_image_size(__u64 image)
{
	__u64 header = image + read_user_number(image + PE_HEADER_POINTER, 4);

	return read_user_number(header + PE_OPTIONAL_HEADER + PE_IMAGE_SIZE, 4);
}

/* An image that lies as in its file ends before its size, so some pieces can't be read. */
LOOP_CALLBACK_ON(dotnet_send_piece, struct collection *collection)
{
	struct dotnet_symbol_record *record =
		(struct dotnet_symbol_record *)collection->record.data;

	record->start = record->image + index * DOTNET_IMAGE_PIECE;
	record->tag = dotnet_piece_tag(record, index);
	return read_user(record + 1, DOTNET_IMAGE_PIECE, record->start) &&
	       !collect_send_record(collection, sizeof(*record) + DOTNET_IMAGE_PIECE);
}

/* These two send their symbol record unless it has been sent. They return false on failure. */
GLOBAL_SUBPROG int dotnet_send_assembly(struct collection *collection, struct dotnet_work *work,
					const struct dotnet_layout *layout)
{
	struct dotnet_symbol_record *record;
	struct collection *sender = collection;
	__u64 identity, image_size, size = 0;
	bool has_path;

	if (!collection || !work || !layout)
		return false;
	identity = dotnet_assembly_identity(work->record.image, work->record.stamp);
	if (dotnet_was_sent(work->attachment_key, identity, false))
		return true;
	image_size = dotnet_image_size(work->record.image);
	has_path = dotnet_follow(work, &layout->module_path) && read_user_number(work->cursor, 2);
	if (!has_path) {
		record = dotnet_begin_record(collection, work, identity);
		record->kind = DOTNET_RECORD_IMAGE;
		record->size = DOTNET_IMAGE_PIECE;
		bpf_loop((at_most(image_size, DOTNET_MAX_IMAGE) + DOTNET_IMAGE_PIECE - 1) /
				 DOTNET_IMAGE_PIECE,
			 dotnet_send_piece, &sender, 0);
	}
	record = dotnet_begin_record(collection, work, identity);
	record->kind = DOTNET_RECORD_ASSEMBLY;
	record->start = record->image;
	record->size = image_size;
	if (has_path)
		size = dotnet_copy(record + 1, DOTNET_MAX_PATH, work->cursor);
	return collect_send(collection, sizeof(*record) + size, false) &&
	       dotnet_was_sent(work->attachment_key, identity, true);
}

static __always_inline bool dotnet_send_method(struct collection *collection,
					       struct dotnet_work *work,
					       const struct dotnet_layout *layout)
{
	struct dotnet_symbol_record *record;
	__u64 size;

	if (dotnet_was_sent(work->attachment_key, work->site.identity, false))
		return true;
	record = dotnet_begin_record(collection, work, work->site.identity);
	if (record->kind == DOTNET_RECORD_DYNAMIC) {
		size = (__u32)bpf_probe_read_user_str(record + 1, DOTNET_MAX_NAME,
						      (void *)work->name);
	} else {
		size = (__u32)dotnet_locate_bounds(work, layout);
		size = dotnet_copy_some(record + 1, DOTNET_MAX_DEBUG_INFO, size, work->debug_info);
	}
	return collect_send_record(collection, sizeof(*record) + size) &&
	       dotnet_was_sent(work->attachment_key, work->site.identity, true);
}
