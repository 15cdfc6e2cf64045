/* Decodes the input as each kind of reply from a worker, and uses whatever is accepted. */
#include "bpf/abi/table.h"
#include "bpf/unwind/table_search.h"
#include "daemon/pool/reply.h"
#include "daemon/runtimes/jit/index.h"

#define MAX_LOOKUPS 256

/* The kernel side's search, without the bounds check that the daemon's own has. */
struct table_source {
	struct bytes table;
};

static const void *table_load(struct table_source *source, __u64 offset, __u32 size)
{
	if (offset + size > source->table.size)
		abort();
	return source->table.data + offset;
}

static void try_description(struct bytes payload)
{
	struct worker_description description;
	const struct elf_description *elf = &description.elf;
	char id[BUILD_ID_TEXT_SIZE];

	if (reply_description(payload, &description) < 0)
		return;
	build_id_format(&elf->build_id, id);
	build_id_format(&elf->altlink_build_id, id);
	if (strlen(elf->debuglink) >= sizeof(elf->debuglink) ||
	    strlen(elf->altlink) >= sizeof(elf->altlink) || elf->segment_count > ELF_MAX_SEGMENTS)
		abort();
}

static void try_table(struct bytes payload)
{
	const struct table_header *header = (const void *)payload.data;
	struct table_source source = {payload};

	if (reply_check_table(payload) < 0)
		return;
	for (uint64_t i = 0; i < MAX_LOOKUPS; i++)
		table_search(&source, header->base + i * 1023);
}

static void check_name(const char *name)
{
	if (name && strlen(name) >= SYMBOLIZER_MAX_NAME)
		abort();
}

static void try_names(struct bytes payload)
{
	const struct object_names *names;

	while (reply_take_names(&payload, &names) == 0) {
		for (uint32_t i = 0; i < names->count; i++) {
			check_name(names->symbols[i].function);
			check_name(names->symbols[i].file);
		}
		check_name(names->module);
		object_names_unref(names);
	}
}

static void try_split_wanted(struct bytes payload)
{
	struct worker_split_wanted wanted;

	if (reply_split_wanted(payload, &wanted) == 0 && strlen(wanted.path) >= sizeof(wanted.path))
		abort();
}

static void try_jit_slices(struct bytes payload)
{
	CLEANUP(jit_index_release) struct jit_index index = {0};
	struct jit_function function;
	struct jit_slice slice;
	const char *file;

	while (reply_take_jit_slice(&payload, &slice) == 0) {
		if (slice.header.restarts)
			jit_index_restart(&index, slice.header.restart_ns);
		jit_index_add(&index, &slice.batch, slice.header.written, UINT32_MAX);
		for (size_t i = 0; i < slice.batch.count; i++) {
			if (jit_index_find(&index, slice.batch.items[i].code.start, UINT64_MAX,
					   &function))
				jit_lines_find(function.lines, UINT32_MAX, &file);
		}
		jit_batch_release(&slice.batch);
	}
}

static void try_jit_rule(struct bytes payload)
{
	struct jit_code_reply reply;
	const struct jit_rule *rule = &reply.rule;

	if (reply_jit_rule(payload, payload.size % 2, &reply) < 0)
		return;
	if (rule->run_count > ARRAY_SIZE(rule->runs) || jit_rule_blocks(rule) > JIT_MAX_BLOCKS)
		abort();
	if (rule->certainty != JIT_NO_RULE &&
	    (rule->sp.base > JIT_BASE_ZERO || rule->pc.base > JIT_BASE_ZERO ||
	     rule->fp.base > JIT_BASE_ZERO))
		abort();
}

static void try_calls(struct bytes payload)
{
	struct call_answer answer;

	while (reply_take_call(&payload, &answer) == 0)
		if (answer.verdict >= CALL_VERDICTS)
			abort();
}

static void try_roster(struct bytes payload)
{
	const struct object_names *names;
	struct roster_item item;

	while (reply_take_roster_item(&payload, &item, &names) == 0) {
		if (!names != (item.type == ROSTER_FRAME))
			abort();
		object_names_unref(names);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct bytes payload = {data, size};

	try_description(payload);
	try_table(payload);
	try_names(payload);
	try_split_wanted(payload);
	try_jit_slices(payload);
	try_jit_rule(payload);
	try_calls(payload);
	try_roster(payload);
	return 0;
}
