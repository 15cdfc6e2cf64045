stackd_unit_test(lib_inbox SOURCES test_inbox.c LIBRARIES stackd_internal)
stackd_unit_test(lib_connect SOURCES test_connect.c LIBRARIES stackd_internal)
stackd_unit_test(lib_print SOURCES test_print.c LIBRARIES stackd_internal)
