add_suite(lcal_objects)

# See support/hooks.h and failing_allocator.h.
foreach(name connection_read getaddrinfo send malloc calloc realloc aligned_alloc mmap pthread_create)
  target_link_options(${suite} PRIVATE LINKER:--wrap=${name})
endforeach()
