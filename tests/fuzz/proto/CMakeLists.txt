stackd_fuzzer(varlink SOURCES varlink.c LIBRARIES stackd_proto)
stackd_fuzzer(records SOURCES records.c LIBRARIES stackd_internal)
