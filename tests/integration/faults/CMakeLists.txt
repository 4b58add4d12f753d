add_suite(lcal_objects SECONDS 90)

# See support/hooks.h, failing_allocator.h and joining.c.
foreach(name connection_read getaddrinfo send bootstrap_join collective_op_share
    malloc calloc realloc aligned_alloc mmap pthread_create)
  target_link_options(${suite} PRIVATE LINKER:--wrap=${name})
endforeach()
