pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# It shows the library's own decisions, so it links the objects and not the public interface.
file(GLOB sources CONFIGURE_DEPENDS info/*.c info/status/*.c)
add_executable(lccl-info ${sources})
target_link_libraries(lccl-info PRIVATE lcal_verify lcal_objects PkgConfig::JANSSON)
target_compile_definitions(lccl-info PRIVATE VERSION_TEXT="${PROJECT_VERSION}")
install(TARGETS lccl-info)
