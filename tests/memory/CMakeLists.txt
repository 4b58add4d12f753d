add_suite(memory lcal_objects)
target_sources(test_memory PRIVATE ../device_emu/fixtures.c)

# See limits.c and pages.c.
target_link_options(test_memory PRIVATE LINKER:--wrap=fopen LINKER:--wrap=madvise)
