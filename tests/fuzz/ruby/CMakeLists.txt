stackd_fuzzer(ruby_file SOURCES fuzz_file.c LIBRARIES daemon_runtime_readers)
stackd_fuzzer(ruby_label SOURCES fuzz_label.c LIBRARIES daemon_runtimes)
