if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	stackd_unit_test(ruby_tls SOURCES arch/x86_64/test_tls.c LIBRARIES daemon_runtime_readers)
endif()
