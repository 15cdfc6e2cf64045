stackd_unit_test(varlink SOURCES test_varlink.c LIBRARIES stackd_proto)
stackd_unit_test(record_codec SOURCES test_record_codec.c LIBRARIES stackd_proto)
