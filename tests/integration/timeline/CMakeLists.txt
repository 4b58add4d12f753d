pkg_check_modules(JANSSON IMPORTED_TARGET jansson)
if(JANSSON_FOUND)
  add_suite(lcal_objects PkgConfig::JANSSON m)
endif()
