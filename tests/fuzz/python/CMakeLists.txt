stackd_fuzzer(python_file SOURCES fuzz_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(python_greenlet SOURCES fuzz_greenlet.c LIBRARIES worker_runtimes)
stackd_fuzzer(python_heap SOURCES fuzz_heap.c LIBRARIES worker_runtimes)
stackd_fuzzer(python_records SOURCES fuzz_records.c LIBRARIES worker_runtimes)
