add_suite(lcal_objects SECONDS 10)
# Optimising vectors that the CPU lacks takes far longer than running them unoptimised.
set_property(SOURCE wide.c PROPERTY COMPILE_OPTIONS -O0 -Wno-psabi)
