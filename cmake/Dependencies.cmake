find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf>=1.1)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(json REQUIRED IMPORTED_TARGET json-c)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Debian has libiberty's headers in a folder of their own. Fedora and RHEL don't.
find_path(IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
add_library(iberty UNKNOWN IMPORTED)
set_target_properties(iberty PROPERTIES
	IMPORTED_LOCATION ${IBERTY_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${IBERTY_INCLUDE_DIR})

find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool HINTS /usr/sbin REQUIRED)
find_program(PROTOC_C NAMES protoc-c REQUIRED)
