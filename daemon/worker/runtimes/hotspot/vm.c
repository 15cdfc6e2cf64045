#include "daemon/worker/runtimes/hotspot/vm.h"

#include <sys/param.h>

#include ARCH_FILE(entries.h)

/* The tables don't describe frames or machine code, so a later release needs a look first. */
#define OLDEST_MAJOR 11
#define NEWEST_MAJOR 25

#define FIRST_WITHOUT_ZERO_BYTES 20

#define SMALLEST_PAGE (4 * KIB)
#define MAX_ARCHIVE (256 * MIB)

#define MAX_CODELETS 1024
#define ENTRY_VIEW 1024
#define METHOD_ENTRY "method entry point"
#define LAST_CODELET "deoptimization entry points"

static void take_method_entry(struct jvm *jvm, uint64_t start, uint32_t size, size_t *count)
{
	struct hotspot_range *all = &jvm->info.method_entries;
	struct hotspot_entry entry = {.start = start, .size = size};
	uint8_t code[ENTRY_VIEW];
	struct bytes view = {code, MIN(size, sizeof(code))};

	if (!all->start)
		all->start = start;
	all->size = start + size - all->start;
	if (!memory_read(jvm->memory, start, code, view.size) || !hotspot_parse_entry(view, &entry))
		return;
	if (*count < HOTSPOT_METHOD_ENTRIES)
		jvm->info.entries[*count] = entry;
	++*count;
}

/* The interpreter is a run of codelets, and the last thing that the VM makes before Java runs. */
static int find_interpreter(struct jvm *jvm)
{
	struct hotspot_range range = jvm->info.interpreter;
	uint64_t codelet = range.start;
	size_t entries = 0;
	char name[128] = "";

	for (int i = 0; i < MAX_CODELETS && hotspot_holds(&range, codelet); i++) {
		uint32_t size = (uint32_t)jvm_read(jvm, codelet, VM_CODELET_SIZE);

		if (!memory_string(jvm->memory, jvm_read(jvm, codelet, VM_CODELET_NAME), name,
				   sizeof(name)))
			name[0] = '\0';
		if (strstr(name, METHOD_ENTRY))
			take_method_entry(jvm, codelet, size, &entries);
		codelet += size;
	}
	if (strcmp(name, LAST_CODELET) != 0 || !jvm->info.call_stub_return)
		return -EAGAIN;
	return entries == HOTSPOT_METHOD_ENTRIES ? 0 : -ENOTSUP;
}

static bool describe_blobs(struct jvm *jvm)
{
	struct hotspot_blob_layout *blob = &jvm->info.blob;
	const struct {
		struct hotspot_field *field;
		enum vm_field_id id;
	} fields[] = {
		{&blob->used, VM_BLOCK_USED},
		{&blob->name, VM_BLOB_NAME},
		{&blob->size, VM_BLOB_SIZE},
		{&blob->header_size, VM_BLOB_HEADER_SIZE},
		{&blob->frame_size, VM_BLOB_FRAME_SIZE},
		{&blob->frame_complete, VM_BLOB_FRAME_COMPLETE},
		{&blob->code, VM_BLOB_CODE},
		{&blob->compile_id, VM_COMPILE_ID},
		{&blob->verified_entry, VM_VERIFIED_ENTRY},
		{&blob->osr_entry, VM_OSR_ENTRY},
		{&blob->stubs, VM_STUBS},
		{&blob->deopt_handler, VM_DEOPT},
		{&blob->deopt_mh_handler, VM_DEOPT_MH},
		{&blob->original_pc, VM_ORIGINAL_PC},
	};

	blob->block_size = jvm->tables.sizes[VM_TYPE_HeapBlock];
	blob->plain_size = blob->block_size + jvm->tables.sizes[VM_TYPE_CodeBlob];
	blob->nmethod_size = jvm->tables.sizes[VM_TYPE_nmethod];
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		struct vm_field field = jvm->tables.fields[fields[i].id];

		if (fields[i].id != VM_BLOCK_USED)
			field.offset += blob->block_size;
		if (field.offset > HOTSPOT_BLOCK_VIEW - field.size)
			return false;
		*fields[i].field = (struct hotspot_field){field.offset, field.size};
	}
	return true;
}

static bool describe_methods(struct jvm *jvm)
{
	/* Where the count shares a field with the hash, it has the lower half. */
	uint64_t count = jvm_offset(jvm, VM_SYMBOL_COUNT);
	bool file_is_in_pool = vm_has(&jvm->tables, VM_POOL_FILE);

	if (count > 6 || jvm_offset(jvm, VM_SYMBOL_LENGTH) > 6 ||
	    jvm_offset(jvm, VM_NAME_INDEX) - jvm_offset(jvm, VM_CODE_SIZE) > 6)
		return false;
	jvm->info.method = (struct hotspot_method_layout){
		.symbol_mask = ~(0xffffULL << count * 8),
		.const_method = jvm_offset(jvm, VM_CONST_METHOD),
		.pool = jvm_offset(jvm, VM_POOL),
		.words = jvm_offset(jvm, VM_METHOD_WORDS),
		.code_size = jvm_offset(jvm, VM_CODE_SIZE),
		.name_index = jvm_offset(jvm, VM_NAME_INDEX),
		.holder = jvm_offset(jvm, VM_HOLDER),
		.class_name = jvm_offset(jvm, VM_CLASS_NAME),
		.file_index = jvm_offset(jvm, file_is_in_pool ? VM_POOL_FILE : VM_CLASS_FILE),
		.file_is_in_pool = file_is_in_pool,
		.const_method_size = jvm->tables.sizes[VM_TYPE_ConstMethod],
		.pool_size = jvm->tables.sizes[VM_TYPE_ConstantPool],
		.pool_length = jvm_offset(jvm, VM_POOL_LENGTH),
		.flags = jvm_offset(jvm, VM_METHOD_FLAGS),
		.symbol_length = jvm_offset(jvm, VM_SYMBOL_LENGTH),
		.symbol_body = jvm_offset(jvm, VM_SYMBOL_BODY),
	};
	return true;
}

static struct hotspot_field field_of(const struct jvm *jvm, enum vm_field_id id)
{
	return (struct hotspot_field){jvm_offset(jvm, id), jvm->tables.fields[id].size};
}

/* JDK 23 moved the tables out of the code cache, and JDK 25 the metadata. */
static void describe_scopes(struct jvm *jvm)
{
	struct hotspot_scope_layout *scope = &jvm->info.scope;

	*scope = (struct hotspot_scope_layout){
		.method = field_of(jvm, VM_METHOD),
		.metadata = field_of(jvm, VM_METADATA),
		.tables = field_of(jvm, VM_IMMUTABLE_DATA),
		.pcs = field_of(jvm, VM_PCS),
		.pcs_end = field_of(jvm, VM_DEPENDENCIES),
		.scopes = field_of(jvm, VM_SCOPES),
		.pc_size = jvm->tables.sizes[VM_TYPE_PcDesc],
		.pc_offset = jvm_offset(jvm, VM_PC_OFFSET),
		.pc_scope = jvm_offset(jvm, VM_PC_SCOPE),
		.excluded_bytes = jvm->major >= FIRST_WITHOUT_ZERO_BYTES,
	};
	if (vm_has(&jvm->tables, VM_IMMUTABLE_DATA)) {
		scope->pcs_end = scope->scopes;
		scope->metadata_offset = field_of(jvm, VM_BLOB_DATA);
	}
	if (vm_has(&jvm->tables, VM_MUTABLE_DATA)) {
		scope->metadata = field_of(jvm, VM_MUTABLE_DATA);
		scope->metadata_offset = field_of(jvm, VM_RELOCATION_SIZE);
	}
}

/*
 * The names and lines of the JDK's own classes are in a mapped archive, of which the VM touches
 * only parts. BPF can't read the other pages until a read from here has mapped them.
 */
static void touch_archive(const struct jvm *jvm)
{
	uint64_t start = jvm_read(jvm, 0, VM_ARCHIVE_START);
	uint64_t size = MIN(jvm_read(jvm, 0, VM_ARCHIVE_END) - start, MAX_ARCHIVE);

	for (uint64_t at = 0; at < size; at += SMALLEST_PAGE)
		memory_number(jvm->memory, start + at, 1);
}

static uint32_t root_at(const struct jvm *jvm, uint64_t address)
{
	return address ? (uint32_t)(address - jvm->bias) : 0;
}

static void describe_roots(struct jvm *jvm)
{
	const uint64_t *symbols = jvm->symbols.at;

	jvm->info.roots = (struct hotspot_roots){
		.heaps = root_at(jvm, jvm_offset(jvm, VM_HEAPS)),
		.cache_low = root_at(jvm, jvm_offset(jvm, VM_CACHE_LOW)),
		.cache_high = root_at(jvm, jvm_offset(jvm, VM_CACHE_HIGH)),
		.interpreter = root_at(jvm, jvm_offset(jvm, VM_INTERPRETER)),
		.call_stub_return = root_at(jvm, jvm_offset(jvm, VM_CALL_STUB_RETURN)),
		.barrier = root_at(jvm, symbols[SYMBOL_BARRIER]),
		.entry_return = root_at(jvm, symbols[SYMBOL_ENTRY_RETURN]),
		.oop_base = root_at(jvm, jvm_offset(jvm, VM_OOP_BASE)),
		.oop_shift = root_at(jvm, jvm_offset(jvm, VM_OOP_SHIFT)),
		.compressed_oops = root_at(jvm, symbols[SYMBOL_COMPRESSED_OOPS]),
		.zgc = root_at(jvm, symbols[SYMBOL_ZGC]),
		.tail = root_at(jvm, symbols[SYMBOL_CHUNK_TAIL]),
		.parent = root_at(jvm, symbols[SYMBOL_CHUNK_PARENT]),
		.sp = root_at(jvm, symbols[SYMBOL_CHUNK_SP]),
		.bottom = root_at(jvm, symbols[SYMBOL_CHUNK_BOTTOM]),
		.stack = root_at(jvm, symbols[SYMBOL_CHUNK_STACK]),
		.array_length = jvm_offset(jvm, VM_ARRAY_LENGTH),
		.array_data = jvm_offset(jvm, VM_ARRAY_DATA),
		.queue_buffer = jvm_offset(jvm, VM_QUEUE_BUFFER),
		.queue_end = jvm_offset(jvm, VM_QUEUE_END),
		.heap_memory = jvm_offset(jvm, VM_HEAP_MEMORY),
		.heap_map = jvm_offset(jvm, VM_HEAP_MAP),
		.heap_shift = jvm_offset(jvm, VM_HEAP_SHIFT),
		.space_low = jvm_offset(jvm, VM_SPACE_LOW),
		.space_high = jvm_offset(jvm, VM_SPACE_HIGH),
	};
}

static __u64 read_number(const void *memory, __u64 address, __u32 size)
{
	return memory_number(memory, address, size);
}

static void read_tables(struct jvm *jvm)
{
	struct memory_cache cache;

	vm_tables_read(memory_cache_open(&cache, jvm->memory), &jvm->symbols, &jvm->tables);
}

/* The VM sets its version well after the library has filled the tables, so they are final then. */
static bool has_started(struct jvm *jvm)
{
	if (jvm->major)
		return true;
	if (!jvm_offset(jvm, VM_MAJOR))
		read_tables(jvm);
	jvm->major = (uint32_t)jvm_read(jvm, 0, VM_MAJOR);
	if (jvm->major)
		read_tables(jvm);
	return jvm->major;
}

int jvm_prepare(void *state, const struct memory *memory, struct runtime_info *info)
{
	const struct hotspot_memory reader = {read_number, memory};
	struct jvm *jvm = state;
	bool has_code;
	int r;

	jvm->memory = memory;
	if (!has_started(jvm))
		return -EAGAIN;
	(void)snprintf(info->version, sizeof(info->version), "%u", jvm->major);
	if (jvm->major < OLDEST_MAJOR || jvm->major > NEWEST_MAJOR ||
	    !vm_tables_are_complete(&jvm->tables))
		return -ENOTSUP;
	/* The library's data comes after its code. */
	jvm->info = (struct hotspot_vm){
		.library = {jvm->bias, jvm->symbols.at[SYMBOL_FIELDS] - jvm->bias}};
	describe_roots(jvm);
	has_code = hotspot_locate_code(&jvm->info, reader);
	r = find_interpreter(jvm);
	if (r < 0)
		return r;
	if (!hotspot_locate_chunks(&jvm->info, reader))
		return -EAGAIN;
	if (!has_code || !describe_blobs(jvm) || !describe_methods(jvm))
		return -ENOTSUP;
	describe_scopes(jvm);
	touch_archive(jvm);
	memcpy(info->data, &jvm->info, sizeof(jvm->info));
	return 0;
}
