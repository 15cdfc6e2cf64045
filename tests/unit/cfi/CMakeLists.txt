add_library(cfi_test_support STATIC support.c assembler.c oracle.c)
target_link_libraries(cfi_test_support
	PUBLIC daemon_cfi daemon_cfi_compile PkgConfig::cmocka PkgConfig::dw PkgConfig::elf)
set(subject ${CMAKE_CURRENT_BINARY_DIR}/subject_)
target_compile_definitions(cfi_test_support PUBLIC SUBJECT="${subject}")

# One program as each toolchain builds it, with none of this build's flags.
set(subjects)
macro(cfi_subject name)
	add_custom_command(OUTPUT ${subject}${name}
		COMMAND ${ARGN} -O2 -pthread ${CMAKE_CURRENT_SOURCE_DIR}/subject.c -o ${subject}${name}
		DEPENDS subject.c VERBATIM)
	list(APPEND subjects ${subject}${name})
endmacro()
set(debug_frame -g -fno-asynchronous-unwind-tables)
cfi_subject(gcc gcc -Wl,-z,lazy)
cfi_subject(lld clang -fuse-ld=lld -Wl,-z,lazy)
cfi_subject(ibt gcc -fuse-ld=lld -no-pie -fcf-protection -Wl,-z,lazy,-z,force-ibt)
cfi_subject(static gcc -static)
cfi_subject(static_pie gcc -static-pie -fuse-ld=lld)
cfi_subject(musl musl-gcc -static)
cfi_subject(debug_zlib gcc ${debug_frame} -gz=zlib)
cfi_subject(debug_gnu gcc ${debug_frame} -gz=zlib-gnu -fno-dwarf2-cfi-asm -gdwarf64)
cfi_subject(debug_clang clang ${debug_frame} -gdwarf-5)
add_custom_target(cfi_subjects DEPENDS ${subjects})
add_dependencies(cfi_test_support cfi_subjects)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source IN LISTS tests)
	string(REGEX REPLACE "test_(.*)\\.c" "cfi_\\1" name ${source})
	stackd_unit_test(${name} SOURCES ${source} LIBRARIES cfi_test_support)
endforeach()
