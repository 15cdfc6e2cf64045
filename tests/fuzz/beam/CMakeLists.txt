stackd_fuzzer(beam_file SOURCES fuzz_file.c LIBRARIES worker_runtimes)
stackd_fuzzer(beam_records SOURCES fuzz_records.c LIBRARIES worker_runtimes)
