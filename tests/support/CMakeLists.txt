# An archive, so that a program takes only the helpers that it uses. An object library's objects go
# only to targets that name it, so a program that needs lcal_objects links them itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests
  $<TARGET_PROPERTY:lcal_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(test_support SYSTEM PUBLIC ${CRITERION_INCLUDE_DIRS})
target_compile_definitions(test_support PUBLIC PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
