add_subdirectory(lib)
add_subdirectory(alloc)
add_subdirectory(cli)
add_subdirectory(examples)
