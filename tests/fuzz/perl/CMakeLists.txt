stackd_fuzzer(perl_file SOURCES fuzz_file.c LIBRARIES daemon_runtime_readers)
