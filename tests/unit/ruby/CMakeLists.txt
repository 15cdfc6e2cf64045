stackd_unit_test(ruby_tls SOURCES arch/${CMAKE_SYSTEM_PROCESSOR}/test_tls.c
	LIBRARIES daemon_runtime_readers)
