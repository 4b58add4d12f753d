add_suite(lcal_verify lcal_objects SECONDS 20)
target_compile_definitions(${suite} PRIVATE
  TUNING_FILES="${CMAKE_CURRENT_SOURCE_DIR}/tuning_files"
  MACHINES="${PROJECT_SOURCE_DIR}/tests/unit/topology/machines")
