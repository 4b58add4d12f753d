add_suite(device_emu lcal_objects)

# A plain program, because Criterion does not run under ThreadSanitizer.
add_executable(stress_streams stress/streams.c)
target_link_libraries(stress_streams PRIVATE lcal_objects)
add_test(NAME stress_streams COMMAND stress_streams)
set_tests_properties(stress_streams PROPERTIES TIMEOUT 300)
