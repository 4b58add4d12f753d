if(NOT TARGET lccl-info)
  return()
endif()

# These tests sleep for seconds, so they run side by side.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
add_suite(lcal_objects PkgConfig::JANSSON JOBS 8)
add_dependencies(${suite} lccl-info lcal)
target_compile_definitions(${suite} PRIVATE SHARED_LIBRARY="$<TARGET_FILE:lcal>")
