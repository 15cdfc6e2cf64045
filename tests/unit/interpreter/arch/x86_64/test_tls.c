/* Each way in which gcc and ld reach a thread-local variable. The addresses are objdump's. */
#include "tests/unit/interpreter/expect_tls.h"

#define FUNCTION(address, code) \
	((struct machine_function){{(const uint8_t *)(code), sizeof(code) - 1}, address})

TEST(in_a_library)
{
	/* lea SLOT(%rip), %rdi; call __tls_get_addr; mov (%rax), %rax */
	expect(FUNCTION(0x3e4, "\x66\x48\x8d\x3d\xfc\x12\0\0\x66\x66\x48\xe8\xdc\xff\xff\xff"
			       "\x48\x8b\0"),
	       (struct interpreter_tls){.module_slot = 0x16e8});
	/* The same for a hidden variable, with mov 0x30(%rax), %rax. */
	expect(FUNCTION(0x3a4, "\x48\x8d\x3d\xfd\x12\0\0\xe8\xe0\xff\xff\xff"
			       "\x48\x8b\x80\x30\0\0\0"),
	       (struct interpreter_tls){.module_slot = 0x16a8, .offset = 0x30});
	/* mov SLOT(%rip), %rax; mov %fs:(%rax), %rax */
	expect(FUNCTION(0x360, "\x48\x8b\x05\x89\x12\0\0\x64\x48\x8b\0"),
	       (struct interpreter_tls){.offset_slot = 0x15f0});
	/* lea DESCRIPTOR(%rip), %rax; call *(%rax); mov %fs:(%rax), %rax */
	expect(FUNCTION(0x364, "\x48\x8d\x05\x0d\x13\0\0\xff\x10\x64\x48\x8b\0"),
	       (struct interpreter_tls){.offset_slot = 0x1678 + 8});
}

TEST(in_an_executable)
{
	/* mov $-8, %rax; mov %fs:(%rax), %rax */
	expect(FUNCTION(0x1140, "\x48\xc7\xc0\xf8\xff\xff\xff\x64\x48\x8b\0"),
	       (struct interpreter_tls){.offset = -8});
	/* mov %fs:0, %rax; lea -8(%rax), %rax; mov (%rax), %rax */
	expect(FUNCTION(0x1154, "\x64\x48\x8b\x04\x25\0\0\0\0\x48\x8d\x80\xf8\xff\xff\xff"
				"\x48\x8b\0"),
	       (struct interpreter_tls){.offset = -8});
}

TEST(the_stack_guard_is_passed_over)
{
	/* mov %fs:0x28, %rax; mov %fs:-16, %rax */
	expect(FUNCTION(0x1000,
			"\x64\x48\x8b\x04\x25\x28\0\0\0\x64\x48\x8b\x04\x25\xf0\xff\xff\xff"),
	       (struct interpreter_tls){.offset = -16});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(in_a_library),
		cmocka_unit_test(in_an_executable),
		cmocka_unit_test(the_stack_guard_is_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
