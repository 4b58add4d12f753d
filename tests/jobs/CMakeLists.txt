add_suite(jobs test_harness lcal_objects)
