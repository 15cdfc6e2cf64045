#include "daemon/worker/runtimes/hotspot/vm.h"

#include <sys/param.h>

#include "bpf/runtimes/hotspot/locate.h"

#include ARCH_FILE(entries.h)

#define SMALLEST_PAGE (4 * KIB)
#define MAX_TOUCHED (256 * MIB)

/* Before Java code runs, a second one may load the archive. Afterwards there are over five. */
#define MAX_EARLY_THREADS 3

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
	return entries >= HOTSPOT_USUAL_ENTRIES && entries <= HOTSPOT_METHOD_ENTRIES ? 0 : -ENOTSUP;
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

	/* From JDK 26 on, calls of method handles have no handler of their own. */
	if (!vm_has(&jvm->tables, VM_DEOPT_MH))
		jvm->tables.fields[VM_DEOPT_MH] = jvm->tables.fields[VM_DEOPT];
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

/*
 * The tables show it only from JDK 21 on, which also keeps a class's fields as such numbers. See
 * src/hotspot/share/utilities/unsigned5.hpp.
 */
static bool numbers_exclude_zero(const struct jvm *jvm)
{
	return !vm_has(&jvm->tables, VM_PLAIN_FIELDS) || jvm_read(jvm, 0, VM_MAJOR) == 20;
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
		.excluded_bytes = numbers_exclude_zero(jvm),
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

static void touch(const struct jvm *jvm, uint64_t start, uint64_t size)
{
	for (uint64_t at = 0; at < MIN(size, MAX_TOUCHED); at += SMALLEST_PAGE)
		memory_number(jvm->memory, start + at, 1);
}

/*
 * The names and lines of the JDK's own classes are in a mapped archive, and the names of stubs are
 * among the library's constants. The VM touches only parts of both. BPF can't read the other pages
 * until a read from here has mapped them.
 */
static void touch_names(const struct jvm *jvm)
{
	uint64_t archive = jvm_read(jvm, 0, VM_ARCHIVE_START);

	touch(jvm, jvm->bias + jvm->symbols.constants.start, jvm->symbols.constants.size);
	touch(jvm, archive, jvm_read(jvm, 0, VM_ARCHIVE_END) - archive);
}

static uint32_t root_at(const struct jvm *jvm, uint64_t address)
{
	return address ? (uint32_t)(address - jvm->bias) : 0;
}

static void describe_roots(struct jvm *jvm)
{
	const uint64_t *symbols = jvm->symbols.at, *flags = jvm->tables.flags;

	jvm->info.roots = (struct hotspot_roots){
		.heaps = root_at(jvm, jvm_offset(jvm, VM_HEAPS)),
		.cache_low = root_at(jvm, jvm_offset(jvm, VM_CACHE_LOW)),
		.cache_high = root_at(jvm, jvm_offset(jvm, VM_CACHE_HIGH)),
		.interpreter = root_at(jvm, jvm_offset(jvm, VM_INTERPRETER)),
		.call_stub_return = root_at(jvm, jvm_offset(jvm, VM_CALL_STUB_RETURN)),
		.barrier = root_at(jvm, jvm_offset(jvm, VM_BARRIER) ?: symbols[SYMBOL_BARRIER]),
		.entry_return = root_at(jvm, jvm_offset(jvm, VM_ENTRY_RETURN)
						     ?: symbols[SYMBOL_ENTRY_RETURN]),
		.oop_base = root_at(jvm, jvm_offset(jvm, VM_OOP_BASE)),
		.oop_shift = root_at(jvm, jvm_offset(jvm, VM_OOP_SHIFT)),
		.compressed_oops = root_at(jvm, flags[VM_FLAG_UseCompressedOops]),
		.zgc = root_at(jvm, flags[VM_FLAG_UseZGC]),
		.shenandoah = root_at(jvm, flags[VM_FLAG_UseShenandoahGC]),
		.describes_all_code = root_at(jvm, flags[VM_FLAG_DebugNonSafepoints]),
		.stubs = root_at(jvm, symbols[SYMBOL_STUB_LIST]),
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

/* JDK 21 to 23 have both kinds of ZGC, and the names of the older one start with an X. */
static void describe_zgc(struct jvm *jvm)
{
	const uint64_t *symbols = jvm->symbols.at;
	const struct vm_tables *tables = &jvm->tables;

	if (!vm_has(tables, VM_FORWARDING_SHIFT) || !vm_has(tables, VM_FORWARDING_LENGTH))
		return;
	jvm->info.zgc = (struct hotspot_zgc_layout){
		.young = root_at(jvm, symbols[SYMBOL_Z_YOUNG]),
		.old = root_at(jvm, symbols[SYMBOL_Z_OLD]),
		.young_mask = root_at(jvm, symbols[SYMBOL_Z_YOUNG_MASK]),
		.old_mask = root_at(jvm, symbols[SYMBOL_Z_OLD_MASK]),
		.offset_mask = root_at(jvm, symbols[SYMBOL_Z_OFFSET_MASK]),
		.offset_limit = root_at(jvm, symbols[SYMBOL_Z_OFFSET_LIMIT]),
		.x_heap = root_at(jvm, symbols[SYMBOL_X_HEAP]),
		.x_stale_mask = root_at(jvm, symbols[SYMBOL_X_STALE_MASK]),
		.x_offset_mask = root_at(jvm, symbols[SYMBOL_X_OFFSET_MASK]),
		.x_forwardings = jvm_offset(jvm, VM_X_FORWARDINGS),
		.shift = jvm_offset(jvm, VM_FORWARDING_SHIFT),
		.length = jvm_offset(jvm, VM_FORWARDING_LENGTH),
		.entries = tables->sizes[VM_TYPE_ZForwarding],
		.x_entries = tables->sizes[VM_TYPE_XForwarding],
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

/*
 * The VM counts its first thread well after the library has filled the tables, so they are final
 * then. Tables that have the version but not that count will never have it, since it comes earlier.
 */
static bool has_started(struct jvm *jvm)
{
	if (jvm->has_started)
		return true;
	if (!jvm_offset(jvm, VM_THREADS))
		read_tables(jvm);
	jvm->has_started = jvm_read(jvm, 0, jvm_offset(jvm, VM_THREADS) ? VM_THREADS : VM_MAJOR);
	if (jvm->has_started)
		read_tables(jvm);
	return jvm->has_started;
}

static int describe(struct jvm *jvm)
{
	const struct hotspot_memory reader = {read_number, jvm->memory};
	bool has_code;
	int r;

	/* The library's data comes after its code. */
	jvm->info = (struct hotspot_vm){
		.library = {jvm->bias, jvm->symbols.at[SYMBOL_FIELDS] - jvm->bias}};
	describe_roots(jvm);
	describe_zgc(jvm);
	describe_scopes(jvm);
	has_code = hotspot_locate_code(&jvm->info, reader);
	r = find_interpreter(jvm);
	if (r < 0)
		return r;
	if (!hotspot_locate_chunks(&jvm->info, reader))
		return -EAGAIN;
	return has_code && describe_blobs(jvm) && describe_methods(jvm) ? 0 : -ENOTSUP;
}

/* A VM that ends while it is being read is not refused for that. */
static bool is_alive(const struct jvm *jvm)
{
	return memory_word(jvm->memory, jvm->symbols.at[SYMBOL_FIELDS]);
}

static bool entry_has_moved(const struct jvm *jvm)
{
	return vm_has(&jvm->tables, VM_ENTRY_PARENT) &&
	       jvm_offset(jvm, VM_ENTRY_PARENT) != HOTSPOT_ENTRY_PARENT;
}

int jvm_prepare(void *state, const struct memory *memory, struct runtime_info *info)
{
	struct jvm *jvm = state;
	bool runs_java;
	int r;

	jvm->memory = memory;
	if (!has_started(jvm))
		return -EAGAIN;
	if (!vm_tables_are_usable(&jvm->tables) || entry_has_moved(jvm))
		return is_alive(jvm) ? -ENOTSUP : -EAGAIN;
	/* What is missing once Java code has started its threads will never come. */
	runs_java = jvm_read(jvm, 0, VM_THREADS) > MAX_EARLY_THREADS;
	r = describe(jvm);
	if (r < 0)
		return (r == -ENOTSUP || runs_java) && is_alive(jvm) ? -ENOTSUP : -EAGAIN;
	touch_names(jvm);
	memcpy(info->data, &jvm->info, sizeof(jvm->info));
	return 0;
}
