add_suite(lcal_objects)
target_link_options(${suite} PRIVATE LINKER:--wrap=doorbell_sleep,--wrap=doorbell_wake)
