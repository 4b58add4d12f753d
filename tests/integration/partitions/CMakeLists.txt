# These tests sleep for seconds, so they run side by side.
add_suite(lcal_objects JOBS 6)
