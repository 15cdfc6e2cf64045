stackd_fuzzer(v8_file SOURCES fuzz_file.c LIBRARIES daemon_runtime_readers)
stackd_fuzzer(v8_notes SOURCES fuzz_notes.c LIBRARIES daemon_runtimes)
