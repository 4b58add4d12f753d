add_suite(lcal_objects)
