# These know x86-64's instructions and frames.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	return()
endif()
stackd_unit_test(unwind_single_step SOURCES test_single_step.c process.c
	LIBRARIES daemon_unwind cfi_test_support)
stackd_unit_test(unwind_properties SOURCES test_properties.c
	LIBRARIES daemon_unwind cfi_test_support)
