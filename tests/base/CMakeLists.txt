add_suite(base lcal_objects)
