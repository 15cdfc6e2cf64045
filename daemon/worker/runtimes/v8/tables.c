#include "daemon/worker/runtimes/v8/tables.h"

#include "daemon/worker/elf/symbol_table.h"

/* The table of sizes has a row for each width of operands: single, double and quadruple. */
#define OPERAND_SCALES 3
#define MAX_ROW sizeof(((struct v8_info *)0)->bytecode_sizes)

/* The prefixes and the breakpoints come first. See src/interpreter/bytecodes.h in V8. */
static const uint8_t single_start[] = {1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6, 2};
static const uint8_t double_start[] = {1, 1, 1, 1, 1, 3, 5, 7, 9, 7, 9, 3};

/* The frames come first, from V8 13 on. See src/deoptimizer/translation-opcode.h in V8. */
static const uint32_t counts_start[] = {6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1};
static const uint32_t counts_end[] = {0, 1, 1, 1, 1, 1, 2, 1};

static struct extent find_symbol(const struct elf_file *file, const char *name)
{
	Elf64_Sym table;

	if (!symbols_find(file, &name, 1, &table))
		return (struct extent){0};
	return (struct extent){elf_file_extent_at(file, table.st_value).offset, table.st_size};
}

/* From one run of bytes among the constants up to another, which is at most `limit` bytes on. */
static struct extent find_between(const struct elf_file *file, struct bytes first,
				  struct bytes second, uint64_t limit)
{
	struct extent start = elf_file_search(file, elf_file_section_named(file, ".rodata"),
					      (const char *)first.data, first.size);
	struct extent near = {start.offset, start.size ? limit + second.size : 0};
	struct extent end = elf_file_search(file, near, (const char *)second.data, second.size);

	return (struct extent){start.offset, end.size ? end.offset - start.offset : 0};
}

#define BYTES(array) ((struct bytes){(const uint8_t *)(array), sizeof(array)})

/* Returns the size of the table, or 0 if it is missing or too large. */
static size_t read_table(const struct elf_file *file, struct extent table, void *out,
			 size_t capacity)
{
	return table.size <= capacity ? elf_file_read_some(file, table, 0, out, table.size) : 0;
}

/*
 * Without these counts no inlined builtin has a frame. Up to V8 13, Maglev's frames then have no
 * lines and no inlined functions either.
 */
static void read_operand_counts(const struct elf_file *file, struct v8_info *v8)
{
	uint32_t counts[ARRAY_SIZE(v8->operand_counts)];
	struct extent table = find_symbol(
		file,
		"_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts");

	if (!table.size) {
		table = find_between(file, BYTES(counts_start), BYTES(counts_end), sizeof(counts));
		table.size += table.size ? sizeof(counts_end) : 0;
	}
	v8->opcode_count = read_table(file, table, counts, sizeof(counts)) / sizeof(*counts);
	for (size_t i = 0; i < v8->opcode_count; i++)
		v8->operand_counts[i] = counts[i];
}

/* Without these sizes baseline frames have no lines. */
static void read_bytecode_sizes(const struct elf_file *file, struct v8_info *v8)
{
	struct extent table =
		find_symbol(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
	uint8_t sizes[OPERAND_SCALES * MAX_ROW];
	size_t count;

	if (!table.size) {
		table = find_between(file, BYTES(single_start), BYTES(double_start), MAX_ROW);
		table.size *= OPERAND_SCALES;
	}
	count = read_table(file, table, sizes, sizeof(sizes)) / OPERAND_SCALES;
	for (size_t i = 0; i < count; i++) {
		unsigned widened = sizes[count + i] - sizes[i];

		if ((sizes[i] | widened) < 16)
			v8->bytecode_sizes[i] = widened << 4 | sizes[i];
	}
}

void v8_read_tables(const struct elf_file *file, struct v8_info *v8)
{
	read_bytecode_sizes(file, v8);
	read_operand_counts(file, v8);
}
