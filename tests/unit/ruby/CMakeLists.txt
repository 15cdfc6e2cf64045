# Each way in which Ruby can be built to call the C library's setjmp().
set(libraries)
function(ruby_lookalike name call)
	add_library(ruby_${name} MODULE ../../fuzz/ruby/lookalike.c)
	target_compile_options(ruby_${name} PRIVATE -O2 -fno-sanitize=all -fvisibility=default
		-Wno-missing-prototypes -DVERSION="3.3.8" -DVISIBILITY="hidden" "-DSETJMP(jump)=${call}" ${ARGN})
	set(libraries ${libraries} ruby_${name} PARENT_SCOPE)
endfunction()
ruby_lookalike(plain "_setjmp(jump)")
ruby_lookalike(without_plt "_setjmp(jump)" -fno-plt)
ruby_lookalike(framed "(setjmp)(jump)" -fno-omit-frame-pointer)
ruby_lookalike(with_mask "sigsetjmp(jump,1)")

stackd_unit_test(ruby_jumps SOURCES test_jumps.c LIBRARIES worker_runtimes)
add_dependencies(test_ruby_jumps ${libraries})
list(TRANSFORM libraries REPLACE ".+" "\"$<TARGET_FILE:\\0>\"")
list(JOIN libraries "," libraries)
target_compile_definitions(test_ruby_jumps PRIVATE "LIBRARIES=${libraries}")
