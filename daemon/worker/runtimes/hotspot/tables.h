/*
 * Reads the VM's tables of its own structures, for the fields and types that are needed. They are
 * defined in src/hotspot/share/runtime/vmStructs.cpp of OpenJDK.
 */
#pragma once

#include "daemon/worker/runtimes/hotspot/symbols.h"
#include "daemon/worker/runtimes/memory.h"

/* Each with the names that it has had, as words of the form Type::field. */
#define HOTSPOT_FIELDS(X)                                                                          \
	X(MAJOR, "Abstract_VM_Version::_vm_major_version")                                         \
	X(THREADS, "Threads::_number_of_threads")                                                  \
	X(FLAGS, "JVMFlag::flags")                                                                 \
	X(FLAG_COUNT, "JVMFlag::numFlags")                                                         \
	X(FLAG_NAME, "JVMFlag::_name")                                                             \
	X(FLAG_ADDRESS, "JVMFlag::_addr")                                                          \
	X(HEAPS, "CodeCache::_heaps")                                                              \
	X(CACHE_LOW, "CodeCache::_low_bound")                                                      \
	X(CACHE_HIGH, "CodeCache::_high_bound")                                                    \
	X(ARRAY_LENGTH, "GrowableArrayBase::_len GenericGrowableArray::_len")                      \
	X(ARRAY_DATA, "GrowableArray<int>::_data")                                                 \
	X(HEAP_MEMORY, "CodeHeap::_memory")                                                        \
	X(HEAP_MAP, "CodeHeap::_segmap")                                                           \
	X(HEAP_SHIFT, "CodeHeap::_log2_segment_size")                                              \
	X(SPACE_LOW, "VirtualSpace::_low_boundary")                                                \
	X(SPACE_HIGH, "VirtualSpace::_high_boundary")                                              \
	X(BLOCK_USED, "HeapBlock::Header::_used")                                                  \
	X(INTERPRETER, "AbstractInterpreter::_code")                                               \
	X(QUEUE_BUFFER, "StubQueue::_stub_buffer")                                                 \
	X(QUEUE_END, "StubQueue::_queue_end")                                                      \
	X(CODELET_SIZE, "InterpreterCodelet::_size")                                               \
	X(CODELET_NAME, "InterpreterCodelet::_description")                                        \
	X(CALL_STUB_RETURN, "StubRoutines::_call_stub_return_address")                             \
	X(BLOB_NAME, "CodeBlob::_name")                                                            \
	X(BLOB_SIZE, "CodeBlob::_size")                                                            \
	X(BLOB_HEADER_SIZE, "CodeBlob::_header_size")                                              \
	X(BLOB_FRAME_SIZE, "CodeBlob::_frame_size")                                                \
	X(BLOB_FRAME_COMPLETE, "CodeBlob::_frame_complete_offset")                                 \
	X(BLOB_CODE, "CodeBlob::_code_begin CodeBlob::_code_offset")                               \
	X(BLOB_DATA, "CodeBlob::_data_offset")                                                     \
	X(METHOD, "nmethod::_method CompiledMethod::_method")                                      \
	X(COMPILE_ID, "nmethod::_compile_id")                                                      \
	X(VERIFIED_ENTRY, "nmethod::_verified_entry_point nmethod::_verified_entry_offset")        \
	X(OSR_ENTRY, "nmethod::_osr_entry_point")                                                  \
	X(STUBS, "nmethod::_stub_offset")                                                          \
	X(DEOPT, "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset "            \
		 "nmethod::_deopt_handler_entry_offset")                                           \
	X(ORIGINAL_PC, "nmethod::_orig_pc_offset")                                                 \
	X(PCS, "nmethod::_scopes_pcs_offset")                                                      \
	X(SCOPES, "CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset")               \
	X(PC_OFFSET, "PcDesc::_pc_offset")                                                         \
	X(PC_SCOPE, "PcDesc::_scope_decode_offset")                                                \
	X(CONST_METHOD, "Method::_constMethod")                                                    \
	X(POOL, "ConstMethod::_constants")                                                         \
	X(METHOD_WORDS, "ConstMethod::_constMethod_size")                                          \
	X(METHOD_FLAGS, "ConstMethod::_flags ConstMethod::_flags._flags")                          \
	X(CODE_SIZE, "ConstMethod::_code_size")                                                    \
	X(NAME_INDEX, "ConstMethod::_name_index")                                                  \
	X(HOLDER, "ConstantPool::_pool_holder")                                                    \
	X(POOL_LENGTH, "ConstantPool::_length")                                                    \
	X(CLASS_NAME, "Klass::_name")                                                              \
	X(SYMBOL_LENGTH, "Symbol::_length")                                                        \
	X(SYMBOL_BODY, "Symbol::_body")                                                            \
	X(SYMBOL_COUNT, "Symbol::_refcount Symbol::_hash_and_refcount")                            \
	/* From here on, only some versions have them. */                                          \
	X(POOL_FILE, "ConstantPool::_source_file_name_index")                                      \
	X(CLASS_FILE, "InstanceKlass::_source_file_name_index")                                    \
	X(DEOPT_MH, "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset")   \
	X(PLAIN_FIELDS, "InstanceKlass::_fields")                                                  \
	X(BARRIER, "StubRoutines::_cont_returnBarrier")                                            \
	X(ENTRY_RETURN, "ContinuationEntry::_return_pc")                                           \
	X(ENTRY_PARENT, "ContinuationEntry::_parent")                                              \
	X(FORWARDING_SHIFT, "ZForwarding::_object_alignment_shift")                                \
	X(FORWARDING_LENGTH, "ZForwarding::_entries")                                              \
	X(X_FORWARDINGS, "XHeap::_forwarding_table")                                               \
	X(DEPENDENCIES, "nmethod::_dependencies_offset")                                           \
	X(METADATA, "nmethod::_metadata_offset")                                                   \
	X(IMMUTABLE_DATA, "nmethod::_immutable_data")                                              \
	X(MUTABLE_DATA, "CodeBlob::_mutable_data")                                                 \
	X(RELOCATION_SIZE, "CodeBlob::_relocation_size")                                           \
	X(ARCHIVE_START, "MetaspaceObj::_shared_metaspace_base MetaspaceObj::_aot_metaspace_base") \
	X(ARCHIVE_END, "MetaspaceObj::_shared_metaspace_top MetaspaceObj::_aot_metaspace_top")     \
	X(OOP_BASE,                                                                                \
	  "CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base")   \
	X(OOP_SHIFT, "CompressedOops::_shift CompressedOops::_narrow_oop._shift "                  \
		     "Universe::_narrow_oop._shift")                                               \
	/* For the names of threads. */                                                            \
	X(THREAD_LIST, "ThreadsSMRSupport::_java_thread_list")                                     \
	X(LIST_LENGTH, "ThreadsList::_length")                                                     \
	X(LIST_THREADS, "ThreadsList::_threads")                                                   \
	X(FIRST_THREAD, "Threads::_thread_list")                                                   \
	X(NEXT_THREAD, "JavaThread::_next")                                                        \
	X(THREAD_OBJECT, "JavaThread::_threadObj")                                                 \
	X(HANDLE, "OopHandle::_obj")                                                               \
	X(OS_THREAD, "JavaThread::_osthread Thread::_osthread")                                    \
	X(THREAD_ID, "OSThread::_thread_id")                                                       \
	X(THREAD_CLASS,                                                                            \
	  "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)] "                   \
	  "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]")            \
	X(STRING_CLASS,                                                                            \
	  "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)] "                   \
	  "SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]")            \
	X(CLASS_POOL, "InstanceKlass::_constants")                                                 \
	X(FIELD_COUNT, "InstanceKlass::_java_fields_count")                                        \
	X(FIELD_STREAM, "InstanceKlass::_fieldinfo_stream")

#define HOTSPOT_USUAL_TYPES(X) \
	X(HeapBlock) X(CodeBlob) X(nmethod) X(PcDesc) X(ConstMethod) X(ConstantPool) X(JVMFlag)
/* Only some VMs have the last two. */
#define HOTSPOT_TYPES(X) HOTSPOT_USUAL_TYPES(X) X(ZForwarding) X(XForwarding)

/* Those of the VM's options that change what its memory means. */
#define HOTSPOT_FLAGS(X) X(UseCompressedOops) X(UseShenandoahGC) X(UseZGC) X(DebugNonSafepoints)

enum vm_field_id {
#define FIELD_ID(id, names) VM_##id,
	HOTSPOT_FIELDS(FIELD_ID)
#undef FIELD_ID
	VM_FIELDS,
	VM_FIRST_OPTIONAL = VM_POOL_FILE,
};

enum vm_type_id {
#define TYPE_ID(name) VM_TYPE_##name,
	HOTSPOT_TYPES(TYPE_ID)
#undef TYPE_ID
	VM_TYPES,
	VM_FIRST_OPTIONAL_TYPE = VM_TYPE_ZForwarding,
};

enum vm_flag_id {
#define FLAG_ID(name) VM_FLAG_##name,
	HOTSPOT_FLAGS(FLAG_ID)
#undef FLAG_ID
	VM_FLAG_IDS,
};

struct vm_field {
	uint64_t offset; /* its offset, or the address of a static one */
	uint32_t size;	 /* as a number; 0 if the VM has no such field */
};

struct vm_tables {
	struct vm_field fields[VM_FIELDS];
	uint16_t sizes[VM_TYPES];
	uint64_t flags[VM_FLAG_IDS]; /* the address of each, or 0 */
	bool has_odd_constant;	     /* one differs from what the code takes for granted */
};

/* Takes what there is, which may be anything while the library is being loaded. */
void vm_tables_read(const struct memory *memory, const struct hotspot_symbols *symbols,
		    struct vm_tables *out);

/* Whether they have all that is needed, in a form that can be read. This decides on a release. */
bool vm_tables_are_usable(const struct vm_tables *tables);

static inline bool vm_has(const struct vm_tables *tables, enum vm_field_id id)
{
	return tables->fields[id].size;
}
