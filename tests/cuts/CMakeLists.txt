# These tests sleep for seconds, so they run side by side.
add_suite(cuts test_harness lcal_objects JOBS 6)
target_sources(test_cuts PRIVATE ../faults/innards.c ../faults/scene.c)
