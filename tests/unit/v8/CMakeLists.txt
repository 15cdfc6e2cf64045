if(v8 IN_LIST RUNTIMES_LEFT_OUT)
	return()
endif()

stackd_unit_test(v8_calls SOURCES test_v8_calls.c LIBRARIES daemon_runtimes)
