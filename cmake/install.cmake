# What is installed finds the rest by relative paths, so a prefix can be chosen late, or moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lcal)
install(TARGETS lcal lcal_static EXPORT lcal)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lcal)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC OPTIONAL PATTERN __pycache__ EXCLUDE)

install(EXPORT lcal NAMESPACE lcal:: FILE lcalConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(lcalConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lcalConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(static_flags lcal_static INTERFACE_LINK_LIBRARIES)
list(JOIN static_flags " " static_flags)
configure_file(cmake/lcal.pc.in lcal.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lcal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
