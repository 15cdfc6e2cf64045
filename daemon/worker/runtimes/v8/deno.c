/*
 * Instance types and kinds of code are numbered anew in nearly every version, and are read from the
 * file. Offsets and the types of frames are not in it, so only tested versions are accepted.
 */
#include "daemon/worker/runtimes/v8/deno.h"

#include "daemon/worker/runtimes/v8/accessors.h"

#define VERSION(major, minor) ((major) * 100 + (minor))

/* For the types of frames, see STACK_FRAME_TYPE_LIST in V8's src/execution/frames.h. */
static const struct {
	uint32_t first, last;
	uint16_t builtin_exit, wasm_frame, length_shift;
} versions[] = {
	{VERSION(13, 5), VERSION(13, 7), 27, 4, V8_SMALL_INTEGER_SHIFT},
	{VERSION(14, 0), VERSION(14, 0), 26, 4, V8_SMALL_INTEGER_SHIFT},
	{VERSION(14, 2), VERSION(14, 2), 28, 4, V8_SMALL_INTEGER_SHIFT},
	{VERSION(14, 5), VERSION(14, 7), 17, 24, V8_SMALL_INTEGER_SHIFT},
	{VERSION(14, 9), VERSION(15, 8), 17, 24, 0},
};

/* These are the same in all of those, with the offsets that Node.js 24 to 26 have. */
static const struct v8_layout offsets = {
	.function_shared = 32,
	.shared_name = 24,
	.shared_script = 40,
	.shared_number = 60,
	.scope_local_count = 24,
	.scope_locals = 48,
	.script_source = 8,
	.script_name = 16,
	.script_first_line = 24,
	.script_number = 64,
	.bytecode_positions = 24,
	.bytecode_data = 64,
	.code_data = 8,
	.code_positions = 16,
	.code_flags = 52,
	.code_size = 56,
	.stream_header = 32,
	.stream_code = 8,
	.data_inlined_count = 24,
	.data_literals = 40,
	.data_number = 64,
	.data_shared = 72,
	.data_inlinings = 80,
	.data_exits = 88,
	.safepoints_length = 4,
	.safepoints_header = 12,
	.maglev_safepoints_header = 16,
	.few_positions = true,
};

#define TYPE(member, name) {name "_TYPE", offsetof(struct v8_layout, member##_type)}

static const struct {
	const char *name;
	size_t member;
} numbered[] = {
	TYPE(shared, "SHARED_FUNCTION_INFO"),
	TYPE(wrapper, "SHARED_FUNCTION_INFO_WRAPPER"),
	TYPE(scope, "SCOPE_INFO"),
	TYPE(script, "SCRIPT"),
	TYPE(debug_info, "DEBUG_INFO"),
	TYPE(bytecode, "BYTECODE_ARRAY"),
	TYPE(bytes, "BYTE_ARRAY"),
	TYPE(trusted_bytes, "TRUSTED_BYTE_ARRAY"),
	TYPE(code, "CODE"),
	TYPE(stream, "INSTRUCTION_STREAM"),
	TYPE(wasm_instance, "WASM_INSTANCE_OBJECT"),
	TYPE(wasm_module, "WASM_MODULE_OBJECT"),
	TYPE(wasm_export, "WASM_EXPORTED_FUNCTION_DATA"),
	{"BASELINE", offsetof(struct v8_layout, baseline_kind)},
};

struct numbers {
	struct v8_layout layout;
	uint16_t first_kind;
	uint32_t found; /* a bit for each of `numbered` */
};

/*
 * The statistics of the heap are written by one call for each instance type and each kind of code,
 * which passes its name and its number. See ObjectStats::Dump() in V8's src/heap/object-stats.cc.
 */
static void take_number(void *ctx, const char *name, uint32_t number)
{
	struct numbers *numbers = ctx;
	uint16_t value = number;

	if (!strcmp(name, "BYTECODE_HANDLER"))
		numbers->first_kind = value;
	for (size_t i = 0; i < ARRAY_SIZE(numbered); i++) {
		/* Other calls may pass a text and its length. */
		if (number >= V8_FIRST_NONSTRING && !strcmp(name, numbered[i].name)) {
			memcpy((char *)&numbers->layout + numbered[i].member, &value,
			       sizeof(value));
			numbers->found |= 1U << i;
		}
	}
}

bool v8_read_deno_layout(const struct elf_file *file, struct v8_version version,
			 struct v8_layout *out)
{
	uint32_t number = VERSION(version.major, version.minor);
	struct numbers numbers = {.layout = offsets};
	struct v8_layout *layout = &numbers.layout;

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		if (number < versions[i].first || number > versions[i].last)
			continue;
		layout->builtin_exit = versions[i].builtin_exit;
		layout->api_exit = layout->builtin_exit + 1;
		layout->wasm_frame = versions[i].wasm_frame;
		layout->length_shift = versions[i].length_shift;
		v8_list_named_numbers(file, take_number, &numbers);
	}
	layout->baseline_kind -= numbers.first_kind;
	if (numbers.found != (1U << ARRAY_SIZE(numbered)) - 1 ||
	    layout->baseline_kind > V8_CODE_KIND_MASK)
		return false;
	*out = *layout;
	return true;
}
