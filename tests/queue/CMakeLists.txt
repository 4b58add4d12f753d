add_suite(queue test_harness lcal_objects)
