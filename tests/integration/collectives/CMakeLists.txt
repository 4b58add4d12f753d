add_suite(lcal_verify lcal_objects SECONDS 60)

# See support/strict_provider.h and sequence_numbers.c.
foreach(name provider_limits control_start fabric_link_find shm_link_open)
  target_link_options(${suite} PRIVATE LINKER:--wrap=${name})
endforeach()
