#include "daemon/worker/runtimes/hotspot/tables.h"

#include <sys/param.h>

#include "daemon/base/util.h"

#define MAX_ROWS 4096
#define MAX_ROW_SIZE 128
#define MAX_NAME 128

#define FIELD_NAMES(id, names) " " names " ",
static const char *const field_names[] = {HOTSPOT_FIELDS(FIELD_NAMES)};
#define FIELD_WORDS(id, names) " " names " "
static const char all_field_names[] = HOTSPOT_FIELDS(FIELD_WORDS); /* most rows are in none */
#define TYPE_NAME(name) #name,
static const char *const type_names[] = {HOTSPOT_TYPES(TYPE_NAME)};
static const char *const flag_names[] = {HOTSPOT_FLAGS(TYPE_NAME)};

/* A cursor over the rows of a table. */
struct rows {
	const struct memory *memory;
	uint64_t columns[HOTSPOT_SYMBOLS]; /* the values of the exported variables */
	uint8_t row[MAX_ROW_SIZE];
	uint64_t next, stride, count;
};

static uint64_t cell(const struct rows *rows, enum hotspot_symbol column)
{
	uint64_t value = 0;

	if (rows->columns[column] <= MAX_ROW_SIZE - sizeof(value))
		memcpy(&value, rows->row + rows->columns[column], sizeof(value));
	return value;
}

static bool cell_text(const struct rows *rows, enum hotspot_symbol column, char out[MAX_NAME])
{
	return memory_string(rows->memory, cell(rows, column), out, MAX_NAME);
}

static void start_table(struct rows *rows, enum hotspot_symbol table, enum hotspot_symbol stride)
{
	rows->next = rows->columns[table];
	rows->stride = rows->columns[stride];
	rows->count = 0;
}

/* A table ends with a row that has no name. */
static bool next_row(struct rows *rows, enum hotspot_symbol name)
{
	if (rows->count++ == MAX_ROWS || rows->stride > MAX_ROW_SIZE ||
	    !memory_read(rows->memory, rows->next, rows->row, rows->stride))
		return false;
	rows->next += rows->stride;
	return cell(rows, name);
}

/* Any other type is a pointer, or a structure whose offset alone matters. */
static uint32_t size_of_type(const char *type)
{
	static const struct {
		const char *name;
		uint32_t size;
	} numbers[] = {{"bool", 1},	{"u2", 2},   {"short", 2},   {"unsigned short", 2},
		       {"int16_t", 2},	{"int", 4},  {"u4", 4},	     {"unsigned int", 4},
		       {"uint16_t", 2}, {"jint", 4}, {"uint32_t", 4}};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!strcmp(type, numbers[i].name))
			return numbers[i].size;
	return sizeof(uint64_t);
}

static void take_field(const struct rows *rows, struct vm_tables *tables)
{
	char owner[MAX_NAME], name[MAX_NAME], type[MAX_NAME], word[2 * MAX_NAME + 4];

	if (!cell_text(rows, SYMBOL_FIELD_OWNER, owner) ||
	    !cell_text(rows, SYMBOL_FIELD_NAME, name))
		return;
	(void)snprintf(word, sizeof(word), " %s::%s ", owner, name);
	if (!strstr(all_field_names, word))
		return;
	for (size_t id = 0; id < VM_FIELDS; id++) {
		if (!strstr(field_names[id], word))
			continue;
		tables->fields[id] = (struct vm_field){
			cell(rows, SYMBOL_FIELD_ADDRESS) ?: cell(rows, SYMBOL_FIELD_OFFSET),
			size_of_type(cell_text(rows, SYMBOL_FIELD_TYPE, type) ? type : "")};
	}
}

static void take_type(const struct rows *rows, struct vm_tables *tables)
{
	char name[MAX_NAME];

	if (!cell_text(rows, SYMBOL_TYPE_NAME, name))
		return;
	for (size_t id = 0; id < VM_TYPES; id++)
		if (!strcmp(name, type_names[id]))
			tables->sizes[id] = (uint16_t)cell(rows, SYMBOL_TYPE_SIZE);
}

/* Not every release lists each of them. */
static void check_constant(const struct rows *rows, struct vm_tables *tables)
{
	static const struct {
		const char *name;
		int32_t value;
	} assumed[] = {
		{"frame::interpreter_frame_sender_sp_offset", -HOTSPOT_SENDER_SP_INDEX},
		{"frame::interpreter_frame_last_sp_offset", -HOTSPOT_LAST_SP_INDEX},
		{"ConstMethod::_has_linenumber_table", HOTSPOT_HAS_LINES},
		{"ConstMethodFlags::_misc_has_linenumber_table", HOTSPOT_HAS_LINES},
		{"InvocationEntryBci", -1},
	};
	char name[MAX_NAME];

	if (!cell_text(rows, SYMBOL_CONSTANT_NAME, name))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(assumed); i++)
		if (!strcmp(name, assumed[i].name) &&
		    (int32_t)cell(rows, SYMBOL_CONSTANT_VALUE) != assumed[i].value)
			tables->has_odd_constant = true;
}

static void find_flags(const struct memory *memory, struct vm_tables *tables)
{
	const struct vm_field *fields = tables->fields;
	uint64_t flag = memory_word(memory, fields[VM_FLAGS].offset);
	uint64_t count = MIN(memory_word(memory, fields[VM_FLAG_COUNT].offset), MAX_ROWS);
	char name[MAX_NAME];

	for (; count; count--, flag += tables->sizes[VM_TYPE_JVMFlag]) {
		if (!memory_string(memory, memory_word(memory, flag + fields[VM_FLAG_NAME].offset),
				   name, sizeof(name)))
			continue;
		for (size_t id = 0; id < VM_FLAG_IDS; id++)
			if (!strcmp(name, flag_names[id]))
				tables->flags[id] =
					memory_word(memory, flag + fields[VM_FLAG_ADDRESS].offset);
	}
}

/* A number whose type is new counts as a word, and so fails here too. */
static bool numbers_fit(const struct vm_tables *tables)
{
	static const struct {
		enum vm_field_id id;
		uint32_t sizes; /* a bit for each that can be read */
	} numbers[] = {
		{VM_ARRAY_LENGTH, 4},
		{VM_HEAP_SHIFT, 4},
		{VM_QUEUE_END, 4},
		{VM_PC_OFFSET, 4},
		{VM_PC_SCOPE, 4},
		{VM_METHOD_WORDS, 4},
		{VM_POOL_LENGTH, 4},
		{VM_COMPILE_ID, 4},
		{VM_CODE_SIZE, 2},
		{VM_NAME_INDEX, 2},
		{VM_SYMBOL_LENGTH, 2},
		{VM_POOL_FILE, 2},
		{VM_CLASS_FILE, 2},
		{VM_BLOCK_USED, 1},
		{VM_CODELET_SIZE, 2 | 4},
		{VM_BLOB_SIZE, 2 | 4},
		{VM_BLOB_HEADER_SIZE, 2 | 4},
		{VM_BLOB_FRAME_SIZE, 2 | 4},
		{VM_BLOB_FRAME_COMPLETE, 2 | 4},
		{VM_ORIGINAL_PC, 2 | 4},
		{VM_STUBS, 2 | 4},
		{VM_PCS, 2 | 4},
		{VM_RELOCATION_SIZE, 2 | 4},
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (tables->fields[numbers[i].id].size & ~numbers[i].sizes)
			return false;
	return true;
}

bool vm_tables_are_usable(const struct vm_tables *tables)
{
	for (int id = 0; id < VM_FIRST_OPTIONAL; id++)
		if (!vm_has(tables, id))
			return false;
	for (int id = 0; id < VM_FIRST_OPTIONAL_TYPE; id++)
		if (!tables->sizes[id])
			return false;
	if (tables->has_odd_constant || !numbers_fit(tables))
		return false;
	return (vm_has(tables, VM_POOL_FILE) || vm_has(tables, VM_CLASS_FILE)) &&
	       (vm_has(tables, VM_DEPENDENCIES) || vm_has(tables, VM_IMMUTABLE_DATA)) &&
	       (vm_has(tables, VM_METADATA) || vm_has(tables, VM_MUTABLE_DATA));
}

void vm_tables_read(const struct memory *memory, const struct hotspot_symbols *symbols,
		    struct vm_tables *out)
{
	struct rows rows = {.memory = memory};

	*out = (struct vm_tables){0};
	for (int i = 0; i <= SYMBOL_CONSTANT_VALUE; i++)
		rows.columns[i] = memory_word(memory, symbols->at[i]);
	start_table(&rows, SYMBOL_FIELDS, SYMBOL_FIELD_STRIDE);
	while (next_row(&rows, SYMBOL_FIELD_OWNER))
		take_field(&rows, out);
	start_table(&rows, SYMBOL_TYPES, SYMBOL_TYPE_STRIDE);
	while (next_row(&rows, SYMBOL_TYPE_NAME))
		take_type(&rows, out);
	start_table(&rows, SYMBOL_CONSTANTS, SYMBOL_CONSTANT_STRIDE);
	while (next_row(&rows, SYMBOL_CONSTANT_NAME))
		check_constant(&rows, out);
	find_flags(memory, out);
}
