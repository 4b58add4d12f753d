add_suite(transport lcal_objects)
