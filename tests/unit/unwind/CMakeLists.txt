stackd_unit_test(unwind_single_step SOURCES test_single_step.c process.c
	LIBRARIES daemon_unwind cfi_test_support)
