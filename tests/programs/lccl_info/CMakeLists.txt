if(NOT TARGET lccl-info)
  return()
endif()

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
add_suite(lcal_objects PkgConfig::JANSSON)
add_dependencies(${suite} lccl-info all_reduce_perf)
target_compile_definitions(${suite} PRIVATE
  MACHINE="${PROJECT_SOURCE_DIR}/tests/unit/topology/machines/four_nodes.xml")
