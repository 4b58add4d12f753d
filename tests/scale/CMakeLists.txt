add_suite(scale test_harness lcal_objects)
target_link_options(test_scale PRIVATE LINKER:--wrap=send)
