/*
 * A constant's name holds the type of its field, so it changes with that. Every version lacks some.
 * Those are derived from a neighbour, by the order of the fields in V8's source, and other
 * constants must confirm that order. The number of the version plays no part.
 */
#include "daemon/worker/runtimes/v8/metadata.h"

#include "bpf/abi/arch.h"
#include "daemon/worker/elf/symbol_table.h"

#include ARCH_FILE(support.h)

struct constant {
	const char *name;
	size_t member; /* of the layout */
	int32_t value; /* what is added for the member, or else what the constant must be */
};

#define NO_MEMBER SIZE_MAX
#define MUST_BE(name, value) {"v8dbg_" name, NO_MEMBER, value}
#define FROM(member, name, addend) {"v8dbg_" name, offsetof(struct v8_layout, member), addend}
#define TYPE(member, name) FROM(member##_type, "type_" name "_TYPE", 0)
#define FIELD(member, name, addend) FROM(member, "class_" name, addend)

/* Of those for one member, the last that a file has counts. */
static const struct constant constants[] = {
	MUST_BE("HeapObjectTag", V8_OBJECT_TAG),
	MUST_BE("TaggedSize", V8_WORD),
	MUST_BE("SmiShiftSize", V8_SMALL_INTEGER_SHIFT - 1),
	MUST_BE("class_Map__instance_type__uint16_t", V8_MAP_TYPE),
	MUST_BE("class_FixedArrayBase__length__SMI", V8_ARRAY_LENGTH),
	MUST_BE("class_FixedArray__data__uintptr_t", V8_ARRAY_DATA),
	MUST_BE("FirstNonstringType", V8_FIRST_NONSTRING),
	MUST_BE("StringRepresentationMask", V8_STRING_SHAPE),
	MUST_BE("SeqStringTag", V8_STRING_FLAT),
	MUST_BE("ConsStringTag", V8_STRING_PAIR),
	MUST_BE("ExternalStringTag", V8_STRING_EXTERNAL),
	MUST_BE("SlicedStringTag", V8_STRING_SLICE),
	MUST_BE("ThinStringTag", V8_STRING_THIN),
	MUST_BE("OneByteStringTag", V8_STRING_ONE_BYTE),
	MUST_BE("class_String__length__int32_t", V8_STRING_LENGTH),
	MUST_BE("class_SeqOneByteString__chars__char", V8_STRING_FIRST),
	MUST_BE("class_ConsString__second__String", V8_STRING_SECOND),
	MUST_BE("class_SlicedString__offset__SMI", V8_STRING_SECOND),
	MUST_BE("off_fp_context", V8_FRAME_CONTEXT),
	MUST_BE("off_fp_function", V8_FRAME_FUNCTION),
	MUST_BE("off_fp_bytecode_array", V8_FRAME_BYTECODE),
	MUST_BE("off_fp_bytecode_offset", V8_FRAME_OFFSET),
	MUST_BE("CodeKindFieldMask", V8_CODE_KIND_MASK),

	TYPE(shared, "SharedFunctionInfo__SHARED_FUNCTION_INFO"),
	TYPE(wrapper, "SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER"),
	TYPE(scope, "ScopeInfo__SCOPE_INFO"),
	TYPE(script, "Script__SCRIPT"),
	TYPE(debug_info, "DebugInfo__DEBUG_INFO"),
	TYPE(bytecode, "BytecodeArray__BYTECODE_ARRAY"),
	TYPE(bytes, "ByteArray__BYTE_ARRAY"),
	TYPE(trusted_bytes, "TrustedByteArray__TRUSTED_BYTE_ARRAY"),
	TYPE(code, "Code__CODE"),
	TYPE(stream, "Code__CODE"),
	TYPE(stream, "InstructionStream__INSTRUCTION_STREAM"),
	TYPE(wasm_instance, "WasmInstanceObject__WASM_INSTANCE_OBJECT"),
	TYPE(wasm_module, "WasmModuleObject__WASM_MODULE_OBJECT"),
	TYPE(wasm_export, "WasmExportedFunctionData__WASM_EXPORTED_FUNCTION_DATA"),

	FIELD(function_shared, "JSFunction__shared__SharedFunctionInfo", 0),
	FIELD(shared_name, "SharedFunctionInfo__name_or_scope_info__Object", 0),
	FIELD(shared_name, "SharedFunctionInfo__name_or_scope_info__Tagged_Object_", 0),
	FIELD(shared_name, "SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_", 0),
	FIELD(shared_script, "SharedFunctionInfo__script_or_debug_info__HeapObject", 0),
	FIELD(shared_script, "SharedFunctionInfo__script__Tagged_HeapObject_", 0),
	FIELD(shared_number, "SharedFunctionInfo__flags__int", 4),
	FIELD(script_source, "Script__source__Object", 0),
	FIELD(script_name, "Script__name__Object", 0),
	FIELD(script_first_line, "Script__name__Object", V8_WORD),
	FIELD(script_number, "Script__line_ends__Object", V8_WORD),
	FIELD(bytecode_data, "BytecodeArray__data__uintptr_t", 0),
	FIELD(bytecode_positions, "FixedArray__data__uintptr_t", 2 * V8_WORD),
	FIELD(bytecode_positions, "BytecodeArray__wrapper__Tagged_BytecodeWrapper_", V8_WORD),
	FIELD(code_data, "CodeDataContainer__next_code_link__Object", V8_WORD),
	FIELD(code_data, "Code__deoptimization_data__FixedArray", 0),
	FIELD(code_data, "Code__wrapper__Tagged_CodeWrapper_", -2 * V8_WORD),
	FIELD(code_flags, "Code__source_position_table__ByteArray", 3 * V8_WORD),
	FIELD(code_flags, "Code__flags__uint32_t", 0),
	FIELD(code_size, "Code__source_position_table__ByteArray", 4 * V8_WORD),
	FIELD(code_size, "Code__instruction_size__int", 0),
	FIELD(stream_header, "Code__instruction_start__uintptr_t", 0),
	FIELD(stream_header, "InstructionStream__instruction_start__uintptr_t", 0),

	/* These are indexes, until derive() has made offsets of them. */
	FROM(scope_local_count, "scopeinfo_idx_ncontextlocals", 0),
	FROM(scope_locals, "scopeinfo_idx_first_vars", 0),
	FROM(data_inlined_count, "DeoptimizationDataInlinedFunctionCountIndex", 0),
	FROM(data_literals, "DeoptimizationDataLiteralArrayIndex", 0),
	FROM(data_number, "DeoptimizationDataOptimizationIdIndex", 0),
	FROM(data_inlinings, "DeoptimizationDataInliningPositionsIndex", 0),

	FROM(baseline_kind, "CodeKindBaseline", 0),
	FROM(builtin_exit, "frametype_BuiltinExitFrame", 0),
	FROM(api_exit, "frametype_ApiCallbackExitFrame", 0),
	FROM(wasm_frame, "frametype_WasmFrame", 0),
};

/* Each that a file has must give its member again, so that what lies between has not moved. */
static const struct constant confirmations[] = {
	FIELD(script_number, "Script__eval_from_position__SMI", -2 * V8_WORD),
	FIELD(script_number, "Script__name__Object", 6 * V8_WORD),
	FIELD(shared_number, "SharedFunctionInfo__length__uint16_t", 12),
	FIELD(code_data, "Code__instruction_stream__Tagged_InstructionStream_", -3 * V8_WORD),
	FIELD(bytecode_positions, "BytecodeArray__length__SMI", 2 * V8_WORD),
	FROM(data_inlinings, "DeoptimizationDataSharedFunctionInfoIndex", 1),
	FROM(data_inlinings, "DeoptimizationDataWrappedSharedFunctionInfoIndex", 1),
	FROM(data_inlinings, "DeoptimizationDataOptimizationIdIndex", 2),
};

uint64_t v8_number_at(const struct elf_file *file, uint64_t address, size_t size)
{
	uint64_t number = 0;

	elf_file_read_at(file, address, &number, size);
	return number;
}

GElf_Shdr v8_code_section(const struct elf_file *file)
{
	const char *name;
	GElf_Shdr section;

	for (size_t i = 0; (name = elf_file_next_section(file, &i, &section));) {
		if (!strcmp(name, ".text"))
			return section;
	}
	return (GElf_Shdr){0};
}

static uint16_t element(uint16_t index)
{
	return V8_ARRAY_DATA + index * V8_WORD;
}

static void derive(struct v8_layout *layout)
{
	/* The count of stack slots moved to the safepoints when the literals became two arrays. */
	layout->safepoints_length = layout->data_literals > 2 ? 4 : 0;
	layout->safepoints_header = layout->safepoints_length + 8;
	layout->maglev_safepoints_header = 16;

	/* A scope has no length before its elements. */
	layout->scope_local_count = element(layout->scope_local_count) - V8_WORD;
	layout->scope_locals = element(layout->scope_locals) - V8_WORD;
	layout->data_inlined_count = element(layout->data_inlined_count);
	layout->data_literals = element(layout->data_literals);
	layout->data_number = element(layout->data_number);
	layout->data_inlinings = element(layout->data_inlinings);
	layout->data_shared = layout->data_inlinings - V8_WORD;
	layout->data_exits = layout->data_inlinings + V8_WORD;
	layout->code_positions = layout->code_data + V8_WORD;
	layout->stream_code = layout->stream_type == layout->code_type ? 0 : V8_WORD;
	layout->length_shift = V8_SMALL_INTEGER_SHIFT;
	layout->plain_translations = !layout->stream_code;
}

static uint16_t member_of(const struct v8_layout *layout, const struct constant *constant)
{
	uint16_t value;

	memcpy(&value, (const char *)layout + constant->member, sizeof(value));
	return value;
}

static bool is_whole(const struct v8_layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		if (constants[i].member != NO_MEMBER && !member_of(layout, &constants[i]))
			return false;
	}
	return true;
}

static bool is_confirmed(const struct elf_file *file, const struct v8_layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(confirmations); i++) {
		const struct constant *constant = &confirmations[i];
		Elf64_Sym symbol;

		if (symbols_find(file, &constant->name, 1, &symbol) &&
		    member_of(layout, constant) !=
			    (uint16_t)(v8_number_at(file, symbol.st_value, sizeof(uint32_t)) +
				       constant->value))
			return false;
	}
	return true;
}

/* BPF copies only the start of an object. */
static bool fits_views(const struct v8_layout *layout)
{
	return (layout->shared_name | layout->shared_script | layout->shared_number |
		layout->scope_local_count | layout->script_source | layout->script_first_line |
		layout->script_number | layout->bytecode_positions | layout->code_positions |
		layout->code_flags | layout->code_size | layout->data_exits) < V8_VIEW_SIZE;
}

int v8_read_layout(const struct elf_file *file, struct v8_layout *out)
{
	/* V8 10.2 has no constants for these, and the same indexes as 11.3. */
	struct v8_layout layout = {.wrapper_type = V8_NO_TYPE,
				   .trusted_bytes_type = V8_NO_TYPE,
				   .wasm_instance_type = V8_NO_TYPE,
				   .wasm_module_type = V8_NO_TYPE,
				   .wasm_export_type = V8_NO_TYPE,
				   .api_exit = V8_NO_TYPE,
				   .wasm_frame = V8_NO_TYPE,
				   .data_inlined_count = 1,
				   .data_literals = 2,
				   .data_number = 5,
				   .data_inlinings = 7};
	const char *names[ARRAY_SIZE(constants)];
	Elf64_Sym symbols[ARRAY_SIZE(constants)];

	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		names[i] = constants[i].name;
	if (!symbols_find(file, names, ARRAY_SIZE(constants), symbols))
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		const struct constant *constant = &constants[i];
		uint32_t value = v8_number_at(file, symbols[i].st_value, sizeof(value));
		uint16_t member = value + (uint32_t)constant->value;

		if (constant->member == NO_MEMBER &&
		    (!symbols[i].st_value || value != (uint32_t)constant->value))
			return -ENOTSUP;
		if (constant->member != NO_MEMBER && symbols[i].st_value)
			memcpy((char *)&layout + constant->member, &member, sizeof(member));
	}
	if (!is_whole(&layout) || !is_confirmed(file, &layout))
		return -ENOTSUP;
	derive(&layout);
	if (!fits_views(&layout) || !v8_can_unwind(&layout))
		return -ENOTSUP;
	*out = layout;
	return 0;
}
