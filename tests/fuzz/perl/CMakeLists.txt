if(perl IN_LIST RUNTIMES_LEFT_OUT)
	return()
endif()

stackd_fuzzer(perl_file SOURCES fuzz_file.c LIBRARIES daemon_runtime_readers)
