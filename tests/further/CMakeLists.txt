add_suite(further test_harness lcal_objects)
