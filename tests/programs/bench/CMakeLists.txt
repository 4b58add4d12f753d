if(NOT TARGET bench_harness)
  return()
endif()

# all_reduce_perf over an AllReduce that spoils its results.
add_executable(spoilt_perf ${PROJECT_SOURCE_DIR}/bench/perf.c spoilt/all_reduce.c)
target_compile_definitions(spoilt_perf PRIVATE BENCH_COLLECTIVE="allreduce")
target_link_libraries(spoilt_perf PRIVATE bench_harness)
target_link_options(spoilt_perf PRIVATE LINKER:--wrap=LcclAllReduce)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
add_suite(lcal PkgConfig::JANSSON m)
add_dependencies(${suite}
  all_reduce_perf all_gather_perf reduce_scatter_perf broadcast_perf spoilt_perf)

# The flags that keep a launch on loopback are those of Open MPI 4.
get_target_property(definitions bench_harness COMPILE_DEFINITIONS)
if(MPIEXEC_EXECUTABLE AND "BENCH_MPI" IN_LIST definitions)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
  if(launcher MATCHES "\\((Open MPI|OpenRTE)\\) 4")
    target_compile_definitions(${suite} PRIVATE MPIRUN="${MPIEXEC_EXECUTABLE}")
  endif()
endif()
