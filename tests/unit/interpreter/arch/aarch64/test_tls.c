/* Each way in which gcc and ld reach a thread-local variable. The addresses are objdump's. */
#include "tests/unit/interpreter/expect_tls.h"

#define FUNCTION(address, ...)                                                        \
	((struct machine_function){{(const uint8_t *)(const uint32_t[]){__VA_ARGS__}, \
				    sizeof((uint32_t[]){__VA_ARGS__})},               \
				   address})

#define MRS_X1 0xd53bd041
#define LDR_X0_X1_X0 0xf8606820

TEST(in_a_library)
{
	/* adrp x0, DESCRIPTOR; ldr x2, [x0]; add x0, x0, 0; blr x2 */
	expect(FUNCTION(0x328, MRS_X1, 0x90000100, 0xf9400002, 0x91000000, 0xd63f0040,
			LDR_X0_X1_X0),
	       (struct interpreter_tls){.offset_slot = 0x20000 + 8});
	/* adrp x0, SLOT; ldr x0, [x0, 0xfe0] */
	expect(FUNCTION(0x310, 0xf00000e0, 0xf947f000, MRS_X1, LDR_X0_X1_X0),
	       (struct interpreter_tls){.offset_slot = 0x1ffe0});
}

TEST(in_an_executable)
{
	/* movz x0, 0, lsl 16; movk x0, 0x1240; nop */
	expect(FUNCTION(0x4001f8, MRS_X1, 0xd2a00000, 0xf2824800, 0xd503201f, LDR_X0_X1_X0),
	       (struct interpreter_tls){.offset = 0x1240});
	/* mrs x0, tpidr_el0; add x0, x0, 1, lsl 12; add x0, x0, 0x240; ldr x0, [x0] */
	expect(FUNCTION(0x4001f0, 0xd53bd040, 0x91400400, 0x91090000, 0xf9400000),
	       (struct interpreter_tls){.offset = 0x1240});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(in_a_library),
		cmocka_unit_test(in_an_executable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
