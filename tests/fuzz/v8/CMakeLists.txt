stackd_fuzzer(v8_file SOURCES fuzz_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(v8_records SOURCES fuzz_records.c LIBRARIES worker_runtimes)
stackd_fuzzer(v8_source_map SOURCES fuzz_source_map.c LIBRARIES worker_runtimes)
stackd_fuzzer(v8_wasm SOURCES fuzz_wasm.c LIBRARIES worker_runtimes)
