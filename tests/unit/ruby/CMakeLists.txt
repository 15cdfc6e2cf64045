if(ruby IN_LIST RUNTIMES_LEFT_OUT)
	return()
endif()

stackd_unit_test(ruby_tls SOURCES arch/x86_64/test_tls.c LIBRARIES daemon_runtime_readers)
