pkg_check_modules(JANSSON IMPORTED_TARGET jansson)
if(JANSSON_FOUND)
  add_suite(timeline test_harness lcal_objects PkgConfig::JANSSON m)
endif()
