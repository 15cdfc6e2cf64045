/* The forms that CIEs and FDEs take, and which FDE holds where several could. */
#include <elf.h>
#include <sys/mman.h>

#include "tests/unit/cfi/arch/x86_64/assembler.h"

#define PUSH_AFTER_4 DW_CFA_advance_loc + 4, DW_CFA_def_cfa_offset, 16
#define FRAME(size) BYTES(DW_CFA_def_cfa_offset, size)

static void check_cie(struct test_cie cie)
{
	CLEANUP(tables_release) struct tables tables = compile_fde(cie, BYTES(PUSH_AFTER_4));

	assert_rule(tables, TEXT - 1, RULE(NONE));
	assert_rule(tables, TEXT + 3, RULE(SP, .cfa_offset = 8));
	assert_rule(tables, TEXT + 4, RULE(SP, .cfa_offset = 16));
	assert_rule(tables, TEXT + 255, RULE(SP, .cfa_offset = 16));
	assert_rule(tables, TEXT + 256, RULE(NONE));
}

static void pointer_encodings(UNUSED_STATE)
{
	static const uint8_t encodings[] = {
		DW_EH_PE_absptr,
		DW_EH_PE_uleb128,
		DW_EH_PE_udata2,
		DW_EH_PE_udata4,
		DW_EH_PE_udata8,
		DW_EH_PE_signed,
		DW_EH_PE_sleb128,
		DW_EH_PE_sdata2,
		DW_EH_PE_sdata4,
		DW_EH_PE_sdata8,
		DW_EH_PE_pcrel | DW_EH_PE_absptr,
		DW_EH_PE_pcrel | DW_EH_PE_sleb128,
		DW_EH_PE_pcrel | DW_EH_PE_sdata4,
		DW_EH_PE_pcrel | DW_EH_PE_sdata8,
		DW_EH_PE_textrel | DW_EH_PE_udata4,
		DW_EH_PE_datarel | DW_EH_PE_udata4,
		DW_EH_PE_funcrel | DW_EH_PE_udata4,
		DW_EH_PE_aligned,
	};

	for (size_t i = 0; i < ARRAY_SIZE(encodings); i++)
		check_cie((struct test_cie){.augmentation = "zR", .encoding = encodings[i]});
}

static void indirect_pointer(UNUSED_STATE)
{
	struct test_elf elf = {.text = BYTES(0x00, 0x20, 0, 0, 0, 0, 0, 0)};
	struct test_cie cie = {.augmentation = "zR", .encoding = DW_EH_PE_indirect};
	CLEANUP(tables_release) struct tables tables = {0};

	cie = add_cie(&elf, cie);
	add_fde(&elf, &cie, TEXT, 16, FRAME(24));
	tables = test_elf_compile(&elf);
	assert_rule(tables, TEXT, RULE(NONE));
	assert_rule(tables, 0x2000, RULE(SP, .cfa_offset = 24));
}

static void augmentations(UNUSED_STATE)
{
	const uint8_t personality = DW_EH_PE_indirect | DW_EH_PE_pcrel | DW_EH_PE_sdata4;

	check_cie((struct test_cie){.augmentation = ""});
	check_cie((struct test_cie){.augmentation = "eh"});
	check_cie((struct test_cie){.augmentation = "zBGR", .encoding = DW_EH_PE_udata4});
	check_cie((struct test_cie){.augmentation = "zRX", .encoding = DW_EH_PE_udata4});
	check_cie((struct test_cie){.augmentation = "zPLR",
				    .augmentation_data = BYTES(personality, 1, 2, 3, 4, 0x1b),
				    .encoding = DW_EH_PE_udata2});
	check_cie((struct test_cie){.augmentation = "zPR",
				    .augmentation_data = BYTES(DW_EH_PE_omit),
				    .encoding = DW_EH_PE_udata2});
}

static void versions_and_sizes(UNUSED_STATE)
{
	static const uint8_t versions[] = {1, 3, 4};

	for (size_t i = 0; i < 4 * ARRAY_SIZE(versions); i++)
		check_cie((struct test_cie){
			.version = versions[i / 4], .is_debug = i & 1, .is_64_bit = i & 2});
	check_cie((struct test_cie){.version = 4, .is_debug = true, .address_size = 4});
	check_cie((struct test_cie){.version = 4, .is_debug = true, .segment_size = 2});
}

static void a_bad_entry_costs_only_its_range(UNUSED_STATE)
{
	struct test_elf elf = {0};
	struct test_cie good = add_cie(&elf, (struct test_cie){0});
	struct test_cie bad[] = {
		add_cie(&elf, (struct test_cie){.version = 9}),
		add_cie(&elf, (struct test_cie){.augmentation = "what"}),
		add_cie(&elf, (struct test_cie){.augmentation = "zXR"}),
		add_cie(&elf, (struct test_cie){.instructions = BYTES(0x3f)}),
		{.augmentation = "", .offset = 0x7000000},
	};
	const struct bytes broken[] = {
		BYTES(PUSH_AFTER_4, 0x3f),
		BYTES(PUSH_AFTER_4, DW_CFA_restore_state),
		BYTES(PUSH_AFTER_4, DW_CFA_def_cfa_expression, 100),
		BYTES(PUSH_AFTER_4, DW_CFA_def_cfa_offset, 0x80),
	};
	CLEANUP(tables_release) struct tables tables = {0};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		add_fde(&elf, &bad[i], 0x1000 + 16 * i, 16, FRAME(16));
	for (size_t i = 0; i < ARRAY_SIZE(broken); i++)
		add_fde(&elf, &good, 0x2000 + 16 * i, 16, broken[i]);
	put_number(&elf.eh_frame, 0, 4); /* `ld -r` leaves terminators in the middle */
	add_fde(&elf, &good, 0x3000, 16, FRAME(32));
	put_number(&elf.eh_frame, 1000, 4);
	tables = test_elf_compile(&elf);

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_rule(tables, 0x1000 + 16 * i, RULE(NONE));
	for (size_t i = 0; i < ARRAY_SIZE(broken); i++) {
		assert_rule(tables, 0x2003 + 16 * i, RULE(SP, .cfa_offset = 8));
		assert_rule(tables, 0x2004 + 16 * i, RULE(NONE));
	}
	assert_rule(tables, 0x3000, RULE(SP, .cfa_offset = 32));
}

static void empty_and_discarded_fdes(UNUSED_STATE)
{
	struct test_elf elf = {0};
	struct test_cie cie = add_cie(&elf, (struct test_cie){.is_debug = true});
	CLEANUP(tables_release) struct tables tables = {0};

	add_fde(&elf, &cie, TEXT, 16, FRAME(16));
	add_fde(&elf, &cie, TEXT, 0, FRAME(24));
	add_fde(&elf, &cie, 0, 0x3000, FRAME(32));
	add_fde(&elf, &cie, UINT64_MAX, 0x3000, FRAME(40));
	add_fde(&elf, &cie, 0x2000, UINT64_MAX, FRAME(48));
	add_fde(&elf, &cie, 0x100000, 16, FRAME(56));
	tables = test_elf_compile(&elf);
	assert_rule(tables, TEXT, RULE(SP, .cfa_offset = 16));
	assert_int_equal(tables.stats.rows, 1);
}

/* The model paints the FDEs in order of precedence, a byte at a time. */
static void overlapping_fdes(UNUSED_STATE)
{
	enum {
		SIZE = 256,
		COUNT = 12
	};

	for (uint64_t seed = 0; seed < 300; seed++) {
		struct test_elf elf = {0};
		struct test_cie cies[] = {add_cie(&elf, (struct test_cie){.is_debug = true}),
					  add_cie(&elf, (struct test_cie){0})};
		uint64_t rank[2 * SIZE] = {0};
		CLEANUP(tables_release) struct tables tables = {0};
		int32_t offset[2 * SIZE] = {0};

		random_seed(seed);
		for (int i = 1; i <= COUNT; i++) {
			uint64_t is_eh = random_below(2), start = random_below(SIZE / 8) * 8;
			uint64_t size = random_below(80), own = (is_eh * SIZE + start) * 100 + i;

			add_fde(&elf, &cies[is_eh], TEXT + start, size,
				BYTES(DW_CFA_def_cfa_offset, i, DW_CFA_advance_loc + 20,
				      DW_CFA_def_cfa_offset, 100 + i));
			for (uint64_t at = start; at < start + size; at++) {
				if (own > rank[at]) {
					rank[at] = own;
					offset[at] = at < start + 20 ? i : 100 + i;
				}
			}
		}
		tables = test_elf_compile(&elf);
		for (size_t at = 0; at < ARRAY_SIZE(offset); at++)
			assert_rule(tables, TEXT + at,
				    offset[at] ? RULE(SP, .cfa_offset = offset[at]) : RULE(NONE));
	}
}

static void no_cfi_gives_empty_tables(UNUSED_STATE)
{
	CLEANUP(tables_release) struct tables tables = test_elf_compile(&(struct test_elf){0});
	struct cfi_regs regs = made_up_regs(TEXT);

	assert_int_equal(tables.stats.rows, 0);
	assert_rule(tables, 0, RULE(NONE));
	assert_rule(tables, TEXT, RULE(NONE));
	assert_int_equal(cfi_step(tables.full, TEXT, 0, &made_up_memory, &regs), CFI_STEP_NO_ROW);
}

static void assert_refused(int fd, int error)
{
	struct buffer out = {0};

	assert_int_equal(cfi_compile_table(fd, &out, NULL), error);
	assert_int_equal(cfi_compile_full(fd, &out), error);
	assert_null(out.data);
	close(fd);
}

static int elf_with_byte(off_t offset, uint8_t byte)
{
	int fd = test_elf_open(&(struct test_elf){0});

	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	return fd;
}

static void foreign_files(UNUSED_STATE)
{
	assert_refused(memfd_create("empty", MFD_CLOEXEC), -ENOEXEC);
	assert_refused(elf_with_byte(EI_MAG1, 'X'), -ENOEXEC);
	assert_refused(elf_with_byte(EI_CLASS, ELFCLASS32), -ENOEXEC);
	assert_refused(elf_with_byte(offsetof(Elf64_Ehdr, e_machine), EM_AARCH64), -ENOEXEC);
	assert_refused(-1, -EBADF);
}

/* One long FDE, cut up by many short ones, would be run again for each of its pieces. */
static void quadratic_work_is_refused(UNUSED_STATE)
{
	static const uint8_t nops[100000];
	struct test_elf elf = {0};
	struct test_cie cie = add_cie(&elf, (struct test_cie){0});

	add_fde(&elf, &cie, TEXT, 0x10000, (struct bytes){nops, sizeof(nops)});
	for (uint64_t at = 1; at < 0x10000; at += 2)
		add_fde(&elf, &cie, TEXT + at, 1, FRAME(16));
	assert_refused(test_elf_open(&elf), -E2BIG);
}

static void too_many_rows_are_refused(UNUSED_STATE)
{
	const size_t rows = CFI_MAX_ROWS + 1;
	CLEANUP(freep) uint8_t *advances = malloc(rows);
	struct test_elf elf = {.text_size = rows};
	struct test_cie cie = add_cie(&elf, (struct test_cie){0});
	CLEANUP(closep) int fd = -1;
	struct buffer out = {0};

	memset(advances, DW_CFA_advance_loc + 1, rows);
	add_fde(&elf, &cie, TEXT, rows, (struct bytes){advances, rows});
	fd = test_elf_open(&elf);
	assert_int_equal(cfi_compile_table(fd, &out, NULL), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pointer_encodings),
		cmocka_unit_test(indirect_pointer),
		cmocka_unit_test(augmentations),
		cmocka_unit_test(versions_and_sizes),
		cmocka_unit_test(a_bad_entry_costs_only_its_range),
		cmocka_unit_test(empty_and_discarded_fdes),
		cmocka_unit_test(overlapping_fdes),
		cmocka_unit_test(no_cfi_gives_empty_tables),
		cmocka_unit_test(foreign_files),
		cmocka_unit_test(quadratic_work_is_refused),
		cmocka_unit_test(too_many_rows_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
