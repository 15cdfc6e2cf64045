pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Fixtures are built by the system's own toolchains, whichever compiler builds the tests.
set(FIXTURE_GCC gcc)
set(FIXTURE_CLANG clang)
if(CMAKE_CROSSCOMPILING)
	set(FIXTURE_TARGET ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
	set(FIXTURE_GCC ${FIXTURE_TARGET}-gcc)
	set(FIXTURE_CLANG clang --target=${FIXTURE_TARGET})
endif()

# stackd_unit_test(NAME SOURCES ... LIBRARIES ...) adds the cmocka program test_NAME to ctest.
function(stackd_unit_test name)
	cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
	add_executable(test_${name} ${arg_SOURCES})
	target_link_libraries(test_${name} PRIVATE ${arg_LIBRARIES} PkgConfig::cmocka)
	add_test(NAME ${name} COMMAND test_${name})
	add_dependencies(unit_tests test_${name})
endfunction()
add_custom_target(unit_tests)

# stackd_fuzzer(NAME SOURCES ... LIBRARIES ...) adds the libFuzzer program fuzz_NAME. Without
# STACKD_FUZZ its sources are only compiled, so that they are linted and can't rot.
function(stackd_fuzzer name)
	cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
	if(STACKD_FUZZ)
		add_executable(fuzz_${name} ${arg_SOURCES})
		target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
		add_dependencies(fuzzers fuzz_${name})
	else()
		add_library(fuzz_${name} OBJECT ${arg_SOURCES})
	endif()
	target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
endfunction()
add_custom_target(fuzzers)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt fuzz/*/CMakeLists.txt)
foreach(part IN LISTS parts)
	get_filename_component(directory ${part} DIRECTORY)
	add_subdirectory(${directory})
endforeach()
