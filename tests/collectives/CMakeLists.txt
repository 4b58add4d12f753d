add_suite(collectives lcal_verify lcal_objects)
target_compile_definitions(test_collectives PRIVATE
  TUNING_FILES="${CMAKE_CURRENT_SOURCE_DIR}/tuning_files")
