add_suite(lcal_verify lcal_objects)
target_compile_definitions(${suite} PRIVATE
  TUNING_FILES="${CMAKE_CURRENT_SOURCE_DIR}/tuning_files")
