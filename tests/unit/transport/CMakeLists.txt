add_suite(lcal_objects SECONDS 25)
target_link_options(${suite} PRIVATE LINKER:--wrap=provider_limits)
