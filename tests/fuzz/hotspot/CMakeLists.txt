stackd_fuzzer(hotspot_memory SOURCES fuzz_memory.c LIBRARIES worker_runtimes)
stackd_fuzzer(hotspot_file SOURCES fuzz_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(hotspot_threads SOURCES fuzz_threads.c LIBRARIES worker_runtimes)
