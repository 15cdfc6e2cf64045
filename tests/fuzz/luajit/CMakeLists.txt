stackd_fuzzer(luajit_file SOURCES fuzz_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(luajit_records SOURCES fuzz_records.c LIBRARIES worker_runtimes)
