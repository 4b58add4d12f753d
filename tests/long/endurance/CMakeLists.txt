# Long runs, which CTest leaves out. See run.sh.
add_executable(endurance endurance.c)
target_link_libraries(endurance PRIVATE test_support lcal_objects)
target_link_options(endurance PRIVATE LINKER:--wrap=connection_read,--wrap=collective_op_share,--wrap=getaddrinfo,--wrap=send)
