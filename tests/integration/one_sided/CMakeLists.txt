add_suite(lcal_objects)
target_link_options(${suite} PRIVATE LINKER:--wrap=aligned_alloc,--wrap=provider_limits)
