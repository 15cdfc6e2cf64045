/*
 * What the worker finds in libjvm, and leaves in the `data` of the runtime info for the inspector.
 */
#pragma once

#include <stdint.h>

#include "bpf/runtimes/hotspot/layout.h"

/* The VM's descriptions of itself, and the variables that say how their rows are laid out. */
#define HOTSPOT_EXPORTS(X)                                          \
	X(FIELDS, "gHotSpotVMStructs")                              \
	X(FIELD_STRIDE, "gHotSpotVMStructEntryArrayStride")         \
	X(FIELD_OWNER, "gHotSpotVMStructEntryTypeNameOffset")       \
	X(FIELD_NAME, "gHotSpotVMStructEntryFieldNameOffset")       \
	X(FIELD_TYPE, "gHotSpotVMStructEntryTypeStringOffset")      \
	X(FIELD_OFFSET, "gHotSpotVMStructEntryOffsetOffset")        \
	X(FIELD_ADDRESS, "gHotSpotVMStructEntryAddressOffset")      \
	X(TYPES, "gHotSpotVMTypes")                                 \
	X(TYPE_STRIDE, "gHotSpotVMTypeEntryArrayStride")            \
	X(TYPE_NAME, "gHotSpotVMTypeEntryTypeNameOffset")           \
	X(TYPE_SIZE, "gHotSpotVMTypeEntrySizeOffset")               \
	X(CONSTANTS, "gHotSpotVMIntConstants")                      \
	X(CONSTANT_STRIDE, "gHotSpotVMIntConstantEntryArrayStride") \
	X(CONSTANT_NAME, "gHotSpotVMIntConstantEntryNameOffset")    \
	X(CONSTANT_VALUE, "gHotSpotVMIntConstantEntryValueOffset")

/* What those leave out. Only the static symbol table has these, and every version the first. */
#define HOTSPOT_PRIVATES(X)                                                 \
	X(STUB_LIST, "_ZN12StubCodeDesc5_listE")                            \
	X(BARRIER, "_ZN12StubRoutines19_cont_returnBarrierE")               \
	X(ENTRY_RETURN, "_ZN17ContinuationEntry10_return_pcE")              \
	X(CHUNK_TAIL, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE")   \
	X(CHUNK_PARENT, "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE") \
	X(CHUNK_SP, "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE")         \
	X(CHUNK_BOTTOM, "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE") \
	X(CHUNK_STACK, "_ZN23InstanceStackChunkKlass16_offset_of_stackE")   \
	X(Z_YOUNG, "_ZN11ZGeneration6_youngE")                              \
	X(Z_OLD, "_ZN11ZGeneration4_oldE")                                  \
	X(Z_YOUNG_MASK, "ZPointerRemappedYoungMask")                        \
	X(Z_OLD_MASK, "ZPointerRemappedOldMask")                            \
	X(Z_OFFSET_MASK, "ZAddressOffsetMask")                              \
	X(Z_OFFSET_LIMIT, "ZAddressOffsetMax")                              \
	X(X_HEAP, "_ZN5XHeap5_heapE")                                       \
	X(X_STALE_MASK, "XAddressWeakBadMask")                              \
	X(X_OFFSET_MASK, "XAddressOffsetMask")

enum hotspot_symbol {
#define HOTSPOT_SYMBOL(id, name) SYMBOL_##id,
	HOTSPOT_EXPORTS(HOTSPOT_SYMBOL)
	HOTSPOT_PRIVATES(HOTSPOT_SYMBOL)
#undef HOTSPOT_SYMBOL
		HOTSPOT_SYMBOLS
};

/* ELF virtual addresses, or addresses in the process. 0 for one that is missing. */
struct hotspot_symbols {
	uint64_t at[HOTSPOT_SYMBOLS];
	struct hotspot_range constants; /* always by ELF virtual address */
};

_Static_assert(sizeof(struct hotspot_symbols) <= RUNTIME_DATA_SIZE, "the info fits");
