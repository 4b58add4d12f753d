if(NOT TARGET lccl-info)
  return()
endif()

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
add_suite(tools lcal_verify lcal_objects PkgConfig::JANSSON)
target_sources(test_tools PRIVATE ../bench/shell.c ../collectives/jobs.c)
add_dependencies(test_tools lccl-info all_reduce_perf)
target_compile_definitions(test_tools PRIVATE PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  MACHINE="${PROJECT_SOURCE_DIR}/tests/topology/machines/four_nodes.xml")
