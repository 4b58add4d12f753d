add_suite(shmem test_harness lcal_objects)
target_link_options(test_shmem PRIVATE LINKER:--wrap=aligned_alloc)

if(NOT TARGET halo_exchange)
  return()
endif()

# The flags that keep mpirun on loopback are those of Open MPI 4.
set(launchers srun torchrun)
if(MPIEXEC_EXECUTABLE)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(version MATCHES "\\((Open MPI|OpenRTE)\\) 4")
    list(APPEND launchers mpirun)
  endif()
endif()
foreach(name halo_exchange custom_allgather matmul_allreduce)
  foreach(launcher ${launchers})
    add_test(NAME example_${name}_${launcher} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launch.sh
      ${launcher} $<TARGET_FILE:${name}> ${MPIEXEC_EXECUTABLE})
    set_tests_properties(example_${name}_${launcher} PROPERTIES TIMEOUT 300)
  endforeach()
endforeach()
