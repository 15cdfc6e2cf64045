stackd_unit_test(process_space SOURCES test_space.c LIBRARIES daemon_process)
stackd_unit_test(process_procfs SOURCES test_procfs.c LIBRARIES daemon_process)
