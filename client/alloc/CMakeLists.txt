add_library(stackd-alloc SHARED malloc.c new.c sampled.c sampler.c)
set_target_properties(stackd-alloc PROPERTIES C_VISIBILITY_PRESET hidden)
# Unsampled calls must be jumps in any type of build, and bad_alloc must pass through.
target_compile_options(stackd-alloc PRIVATE
	-O2 -fno-builtin -fno-plt -fasynchronous-unwind-tables -ftls-model=initial-exec)
# It runs inside other programs, which have no sanitizer's runtime.
if(STACKD_SANITIZE)
	target_compile_options(stackd-alloc PRIVATE -fno-sanitize=all)
	target_link_options(stackd-alloc PRIVATE -fno-sanitize=all)
endif()
target_link_options(stackd-alloc PRIVATE -Wl,-z,nodelete)
target_link_libraries(stackd-alloc PRIVATE m ${CMAKE_DL_LIBS})

install(TARGETS stackd-alloc)
