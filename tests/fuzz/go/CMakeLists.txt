stackd_fuzzer(pclntab SOURCES fuzz_pclntab.c LIBRARIES daemon_runtime_readers)
stackd_fuzzer(go_file SOURCES fuzz_go_file.c LIBRARIES daemon_runtime_readers)
