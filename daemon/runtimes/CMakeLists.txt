# A runtime's folder has its part of the daemon, and in worker/ its part of the worker.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(daemon_runtimes STATIC inspection.c memory.c runtime.c ${sources})
target_link_libraries(daemon_runtimes PUBLIC daemon_process)

file(GLOB sources CONFIGURE_DEPENDS */worker/*.c */worker/arch/${CMAKE_SYSTEM_PROCESSOR}/*.c)
add_library(daemon_runtime_readers STATIC reader.c ${sources})
target_link_libraries(daemon_runtime_readers PUBLIC daemon_symbolizer daemon_cfi_compile PkgConfig::elf
	${ZYDIS_LIBRARY})
