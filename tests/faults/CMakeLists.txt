add_suite(faults test_harness lcal_objects)

# See hooks.h and scarcity.h.
foreach(name connection_read getaddrinfo send malloc calloc realloc aligned_alloc mmap pthread_create)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${name})
endforeach()

if(TARGET survive_a_kill)
  add_dependencies(test_faults survive_a_kill)
  target_compile_definitions(test_faults PRIVATE SURVIVE_A_KILL="$<TARGET_FILE:survive_a_kill>")
endif()
