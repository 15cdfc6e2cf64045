# find_package(stackd) gives stackd::stackd and stackd::stackd_static. BPF code is compiled with
# -I${stackd_INCLUDE_DIRS}.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)
find_dependency(Threads)

pkg_check_modules(stackd_libbpf QUIET IMPORTED_TARGET libbpf>=1.1)
if(NOT stackd_libbpf_FOUND)
	set(stackd_FOUND FALSE)
	set(stackd_NOT_FOUND_MESSAGE "stackd needs the development files of libbpf 1.1 or later")
	return()
endif()
# Only stackd::stackd_static needs it.
pkg_check_modules(stackd_json QUIET IMPORTED_TARGET json-c)

include(${CMAKE_CURRENT_LIST_DIR}/stackdTargets.cmake)
get_target_property(stackd_INCLUDE_DIRS stackd::stackd INTERFACE_INCLUDE_DIRECTORIES)
