#include "daemon/pool/reply.h"

#include <stackd/stack.h>

#include "bpf/abi/table.h"

#define KIND(constant, value, name) KIND_##constant = (value),
enum {
	STACKD_FRAME_KINDS(KIND) KIND_LIMIT
};

int reply_error(int64_t error)
{
	switch (error) {
	case 0:
	case -E2BIG:
	case -EIO:
	case -ENOENT:
	case -ENOEXEC:
	case -ENOSPC:
	case -ESTALE:
		return (int)error;
	case -ENOMEM: /* the worker's limit, not a shortage in the daemon */
		return -E2BIG;
	default:
		return -EINVAL;
	}
}

int reply_description(struct bytes payload, struct worker_description *out)
{
	struct worker_description description;
	const struct elf_description *elf = &description.elf;

	if (payload.size != sizeof(description))
		return -EBADMSG;
	memcpy(&description, payload.data, sizeof(description));
	if (elf->segment_count > ELF_MAX_SEGMENTS || elf->build_id.size > ELF_MAX_BUILD_ID ||
	    elf->altlink_build_id.size > ELF_MAX_BUILD_ID ||
	    !memchr(elf->debuglink, '\0', sizeof(elf->debuglink)) ||
	    !memchr(elf->altlink, '\0', sizeof(elf->altlink)) ||
	    description.runtime.runtime >= RUNTIME_LIMIT ||
	    description.runtime.range_count > RUNTIME_MAX_RANGES ||
	    !memchr(description.runtime.product, '\0', sizeof(description.runtime.product)) ||
	    !memchr(description.runtime.version, '\0', sizeof(description.runtime.version)))
		return -EBADMSG;
	*out = description;
	return 0;
}

int reply_split_wanted(struct bytes payload, struct worker_split_wanted *out)
{
	if (payload.size != sizeof(*out) || payload.data[payload.size - 1])
		return -EBADMSG;
	memcpy(out, payload.data, sizeof(*out));
	return 0;
}

static bool array_fits(struct bytes table, uint64_t offset, uint64_t count, size_t size)
{
	return offset % size == 0 && offset + count * size <= table.size;
}

static uint32_t element(struct bytes table, uint64_t offset, uint64_t index, size_t size)
{
	const uint8_t *at = table.data + offset + index * size;

	return size == 1 ? *at : size == 2 ? *(const uint16_t *)at : *(const uint32_t *)at;
}

static bool index_is_valid(struct bytes table, const struct table_header *header)
{
	uint32_t previous = 0;

	for (uint64_t span = 0; span <= header->span_count; span++) {
		uint32_t rows = element(table, header->index_offset, span, sizeof(__u32));

		if (rows < previous || rows > header->row_count)
			return false;
		previous = rows;
	}
	return true;
}

static bool rules_exist(struct bytes table, const struct table_header *header, size_t low_size)
{
	for (uint64_t row = 0; row < header->row_count; row++) {
		uint32_t key = element(table, header->keys_offset, row, sizeof(__u16));
		uint32_t high = key & ((1U << TABLE_KEY_RULE_BITS) - 1);

		if ((high << (8 * low_size) | element(table, header->low_offset, row, low_size)) >=
		    header->rule_count)
			return false;
	}
	return true;
}

/* BPF reads all tables from one pool, so no lookup may stray outside this one. */
int reply_check_table(struct bytes payload)
{
	const struct table_header *header = (const void *)payload.data;
	size_t low_size;

	if (payload.size < sizeof(*header))
		return -EBADMSG;
	low_size = header->wide ? sizeof(__u16) : sizeof(__u8);
	if (!array_fits(payload, header->rules_offset, header->rule_count, sizeof(__u64)) ||
	    !array_fits(payload, header->index_offset, header->span_count + 1ULL, sizeof(__u32)) ||
	    !array_fits(payload, header->keys_offset, header->row_count, sizeof(__u16)) ||
	    !array_fits(payload, header->low_offset, header->row_count, low_size))
		return -EBADMSG;
	return index_is_valid(payload, header) && rules_exist(payload, header, low_size) ? 0
											 : -EBADMSG;
}

static const void *take(struct bytes *from, size_t size)
{
	const uint8_t *data = from->data;

	if (size > from->size)
		return NULL;
	from->data += size;
	from->size -= size;
	return data;
}

bool reply_take(struct bytes *from, void *out, size_t size)
{
	const void *data = take(from, size);

	if (data)
		memcpy(out, data, size);
	return data;
}

static bool take_string(struct bytes *from, size_t size, const char **out)
{
	*out = size ? take(from, size) : NULL;
	return !size || (*out && size <= SYMBOLIZER_MAX_NAME && (*out)[size - 1] == '\0');
}

static bool take_symbols(struct bytes *from, size_t count, struct object_symbol *out)
{
	for (size_t i = 0; i < count; i++) {
		struct worker_symbol symbol;

		if (!reply_take(from, &symbol, sizeof(symbol)) ||
		    !take_string(from, symbol.function_size, &out[i].function) ||
		    !take_string(from, symbol.file_size, &out[i].file))
			return false;
		out[i].line = symbol.line;
	}
	return true;
}

int reply_take_names(struct bytes *payload, const struct object_names **out)
{
	struct object_symbol symbols[NAMES_MAX_SYMBOLS];
	struct worker_names header;
	const char *module;

	if (!reply_take(payload, &header, sizeof(header)) || header.count < 1 ||
	    header.count > NAMES_MAX_SYMBOLS || header.kind >= KIND_LIMIT ||
	    header.kind == KIND_GAP || !take_string(payload, header.module_size, &module) ||
	    !take_symbols(payload, header.count, symbols))
		return -EBADMSG;
	*out = object_names_copy(&(struct object_names){
		header.function_start, header.count, symbols, header.kind, header.is_wrapper,
		module, header.lacks_cfi, header.guesses_inlines});
	return *out ? 0 : -ENOMEM;
}

int reply_take_roster_item(struct bytes *payload, struct roster_item *out,
			   const struct object_names **names)
{
#define IS_END(name, number, ...) || out->end == (number)
	*names = NULL;
	if (!reply_take(payload, out, sizeof(*out)) || out->type >= ROSTER_TYPES ||
	    !(false STACKD_ENDS(IS_END)))
		return -EBADMSG;
	return out->type == ROSTER_FRAME ? 0 : reply_take_names(payload, names);
}

int reply_take_call(struct bytes *payload, struct call_answer *out)
{
	return reply_take(payload, out, sizeof(*out)) && out->verdict < CALL_VERDICTS ? 0
										      : -EBADMSG;
}

static bool value_is_valid(const struct jit_value *value, bool is_interrupted)
{
	return value->base <= JIT_BASE_ZERO &&
	       (is_interrupted || value->base >= ARCH_REG_COUNT || value->base == ARCH_REG_SP ||
		value->base == ARCH_REG_FP);
}

static bool rule_is_valid(const struct jit_rule *rule, bool is_interrupted)
{
	if (rule->certainty > JIT_DERIVED || rule->run_count > JIT_MAX_RUNS)
		return false;
	for (size_t i = 0; i < rule->run_count; i++) {
		if (!rule->runs[i].count)
			return false;
	}
	return jit_rule_blocks(rule) <= JIT_MAX_BLOCKS &&
	       (rule->certainty == JIT_NO_RULE || (value_is_valid(&rule->sp, is_interrupted) &&
						   value_is_valid(&rule->pc, is_interrupted) &&
						   value_is_valid(&rule->fp, is_interrupted)));
}

int reply_jit_rule(struct bytes payload, bool is_interrupted, struct jit_code_reply *out)
{
	return reply_take(&payload, out, sizeof(*out)) && rule_is_valid(&out->rule, is_interrupted)
		       ? 0
		       : -EBADMSG;
}

/* Texts must not overlap, so that the index grows by no more than the reply. Each ends in NUL. */
static bool items_are_valid(const struct jit_batch *batch)
{
	size_t at = 0;

	for (const struct jit_item *item = batch->items; item < batch->items + batch->count;
	     item++) {
		if (item->text_at != at || !item->text_size ||
		    item->text_size > batch->text.size - at || item->text_size > JIT_MAX_TEXT ||
		    !jit_range_is_valid(item->code.start, item->code.size))
			return false;
		at += item->text_size;
		if (batch->text.data[at - 1] != '\0')
			return false;
	}
	return true;
}

int reply_take_jit_slice(struct bytes *payload, struct jit_slice *out)
{
	struct jit_slice_header *header = &out->header;
	struct jit_batch *batch = &out->batch;
	const void *items, *text;
	size_t size;

	*out = (struct jit_slice){0};
	if (!reply_take(payload, header, sizeof(*header)))
		return -EBADMSG;
	if (!header->count)
		return take(payload, header->text_size) ? 0 : -EBADMSG;
	size = header->count * sizeof(*batch->items);
	items = take(payload, size);
	text = take(payload, header->text_size);
	if (!items || !text)
		return -EBADMSG;
	batch->items = malloc(size);
	if (batch->items && buffer_append(&batch->text, text, header->text_size) == 0) {
		memcpy(batch->items, items, size);
		batch->count = header->count;
		if (items_are_valid(batch))
			return 0;
	}
	jit_batch_release(batch);
	return -EBADMSG;
}
