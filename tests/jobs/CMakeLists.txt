add_suite(jobs test_harness lcal_objects)

# A plain program, because Criterion does not run under ThreadSanitizer.
add_executable(stress_ranks stress/ranks.c)
target_link_libraries(stress_ranks PRIVATE test_harness lcal_objects)
add_test(NAME stress_ranks COMMAND stress_ranks)
set_tests_properties(stress_ranks PROPERTIES TIMEOUT 300)
