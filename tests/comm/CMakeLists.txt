add_suite(comm lcal_objects)
