# The preprocessor can't include a file for each line of runtimes/list.h, so this does.
set(RUNTIME_UNITS_DIR ${CMAKE_CURRENT_BINARY_DIR}/units CACHE INTERNAL "")
foreach(unit IN ITEMS step collect)
	file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} runtimes/*/${unit}.h)
	list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
	string(JOIN "" includes_${unit} ${headers})
endforeach()
file(CONFIGURE OUTPUT ${RUNTIME_UNITS_DIR}/runtime_steps.h CONTENT "${includes_step}")
file(CONFIGURE OUTPUT ${RUNTIME_UNITS_DIR}/runtime_collectors.h CONTENT "${includes_collect}")

list(APPEND STACKD_BPF_FLAGS -I${RUNTIME_UNITS_DIR})
stackd_bpf_object(tracer tracer.bpf.c)
