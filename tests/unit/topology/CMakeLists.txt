add_suite(lcal_objects)
target_compile_definitions(${suite} PRIVATE
  PLUGINS="${CMAKE_CURRENT_BINARY_DIR}" MACHINES="${CMAKE_CURRENT_SOURCE_DIR}/machines")

# Builds NAME.so; further arguments are definitions.
function(add_test_plugin name source)
  add_library(test_plugin_${name} MODULE ${source})
  target_include_directories(test_plugin_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(test_plugin_${name} PRIVATE ${ARGN})
  set_target_properties(test_plugin_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${suite} test_plugin_${name})
endfunction()

add_test_plugin(example ${PROJECT_SOURCE_DIR}/examples/topo_plugin.c)
add_test_plugin(minimal plugins/minimal.c)
add_test_plugin(future plugins/minimal.c VERSION=2)
add_test_plugin(misnamed plugins/minimal.c lcalTopoPlugin=anotherName)
add_test_plugin(tangled plugins/minimal.c OUTERMOST=LCAL_TOPO_CACHE)
add_test_plugin(no_locate plugins/minimal.c LOCATES=0)
