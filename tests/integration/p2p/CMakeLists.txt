add_suite(lcal_objects SECONDS 15)
