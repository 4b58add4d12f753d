add_suite(scale test_harness lcal_objects)
target_link_options(test_scale PRIVATE LINKER:--wrap=send)

# Hundreds of processes would starve a suite that ran beside them.
set_tests_properties(scale PROPERTIES RUN_SERIAL TRUE)
