add_suite(shmem test_harness lcal_objects)
target_link_options(test_shmem PRIVATE LINKER:--wrap=aligned_alloc)

# The flags that keep a launch on loopback are those of Open MPI 4, which also leaks by design.
if(TARGET halo_exchange AND MPIEXEC_EXECUTABLE)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
  if(launcher MATCHES "\\((Open MPI|OpenRTE)\\) 4")
    foreach(name halo_exchange custom_allgather matmul_allreduce)
      add_test(NAME example_${name} COMMAND ${MPIEXEC_EXECUTABLE} -np 4 --allow-run-as-root
        --oversubscribe --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader
        $<TARGET_FILE:${name}>)
      set_tests_properties(example_${name} PROPERTIES
        TIMEOUT 120 ENVIRONMENT "LCCL_SOCKET_IFNAME=lo;ASAN_OPTIONS=detect_leaks=0")
    endforeach()
  endif()
endif()
