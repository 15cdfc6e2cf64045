add_library(bench_python MODULE python.c)
set_target_properties(bench_python PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin C_VISIBILITY_PRESET default)
# The helper needs frame pointers.
target_compile_options(bench_python PRIVATE -O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls)
target_link_libraries(bench_python PRIVATE stackd bench_call_skel)
