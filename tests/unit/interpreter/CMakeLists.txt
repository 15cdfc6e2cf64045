stackd_unit_test(interpreter_tls SOURCES arch/${CMAKE_SYSTEM_PROCESSOR}/test_tls.c
	LIBRARIES worker_runtimes)
