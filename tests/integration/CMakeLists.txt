add_subdirectory(driver)
add_subdirectory(formats)
add_subdirectory(${PROJECT_SOURCE_DIR}/scripts/compare compare)
add_subdirectory(library)
