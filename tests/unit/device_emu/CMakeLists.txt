add_suite(lcal_objects)

# See limits.c and pages.c.
target_link_options(${suite} PRIVATE LINKER:--wrap=fopen,--wrap=madvise)
