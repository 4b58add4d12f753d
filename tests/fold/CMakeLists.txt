add_suite(fold lcal_objects)
