# An ordinary MPI program, which run.sh starts under the preload. .ci/mpi.sh has the longer tests.
find_package(MPI QUIET COMPONENTS C)
if(NOT TARGET lcal_mpi)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(mpi_cases ${sources})
target_link_libraries(mpi_cases PRIVATE MPI::MPI_C Threads::Threads m)
add_dependencies(mpi_cases lcal_mpi)

# .ci/mpi.sh compiles copies of its own. These keep the sources under the build's checks.
add_library(mpi_guests OBJECT guests/profiler.c guests/timeouts.c guests/uses_lccl.c)
target_link_libraries(mpi_guests PRIVATE lcal MPI::MPI_C)

# The flags that keep a launch on loopback are those of Open MPI 4.
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
if(launcher MATCHES "\\((Open MPI|OpenRTE)\\) 4")
  add_test(NAME integration/mpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh
    ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:lcal_mpi> $<TARGET_FILE:mpi_cases>)
  set_tests_properties(integration/mpi PROPERTIES
    TIMEOUT 600 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0)
endif()
