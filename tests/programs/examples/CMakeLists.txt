if(NOT TARGET halo_exchange)
  return()
endif()

add_suite()
add_dependencies(${suite} survive_a_kill)
target_compile_definitions(${suite} PRIVATE SURVIVE_A_KILL="$<TARGET_FILE:survive_a_kill>")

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
    add_test(NAME programs/examples/${name}/${launcher} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launch.sh
      ${launcher} $<TARGET_FILE:${name}> ${MPIEXEC_EXECUTABLE})
    set_tests_properties(programs/examples/${name}/${launcher} PROPERTIES TIMEOUT 300)
  endforeach()
endforeach()
