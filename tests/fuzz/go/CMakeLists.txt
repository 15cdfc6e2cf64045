stackd_fuzzer(pclntab SOURCES fuzz_pclntab.c LIBRARIES worker_runtimes)
stackd_fuzzer(go_file SOURCES fuzz_go_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(go_info SOURCES fuzz_go_info.c LIBRARIES worker_runtimes)
stackd_fuzzer(goroutines SOURCES fuzz_goroutines.c LIBRARIES worker_runtimes)
