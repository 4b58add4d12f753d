add_suite(lcal_objects)
target_link_options(${suite} PRIVATE LINKER:--wrap=send)
if(TARGET lccl-info)
  add_dependencies(${suite} lccl-info)
endif()

# Hundreds of processes would starve a suite that ran beside them.
set_tests_properties(integration/scale PROPERTIES RUN_SERIAL TRUE)
