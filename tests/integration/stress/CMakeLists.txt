# Plain programs, because Criterion does not run under ThreadSanitizer.
foreach(name ranks streams)
  add_executable(stress_${name} ${name}.c)
  target_link_libraries(stress_${name} PRIVATE test_support lcal_objects)
  add_test(NAME integration/stress/${name} COMMAND stress_${name})
  set_tests_properties(integration/stress/${name} PROPERTIES TIMEOUT 300)
endforeach()
