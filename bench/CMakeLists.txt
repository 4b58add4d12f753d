pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_package(MPI QUIET COMPONENTS C)

add_library(bench_fail OBJECT harness/fail.c)
target_link_libraries(bench_fail PRIVATE lcal)

# The part of the harness that needs no MPI.
add_library(bench_forks STATIC $<TARGET_OBJECTS:bench_fail> harness/forks.c)
target_link_libraries(bench_forks PUBLIC lcal Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS harness/*.c)
list(FILTER sources EXCLUDE REGEX /fail.c$|/forks.c$)
add_library(bench_harness STATIC ${sources})
target_link_libraries(bench_harness PUBLIC bench_forks PRIVATE PkgConfig::JANSSON Threads::Threads m)
if(MPI_C_FOUND)
  target_compile_definitions(bench_harness PRIVATE BENCH_MPI)
  target_link_libraries(bench_harness PRIVATE MPI::MPI_C)
else()
  message(STATUS "The bench programs are built without MPI, so without --compare-mpi")
endif()

foreach(name all_reduce all_gather reduce_scatter broadcast reduce gather scatter alltoall sendrecv)
  string(REPLACE "_" "" collective ${name})
  add_executable(${name}_perf perf.c)
  target_compile_definitions(${name}_perf PRIVATE BENCH_COLLECTIVE="${collective}")
  target_link_libraries(${name}_perf PRIVATE bench_harness)
  set_target_properties(${name}_perf PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name}_perf)
endforeach()

foreach(name backlog_cost prepared_cost)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE lcal Threads::Threads)
endforeach()

# These count what a process holds, so they stay clear of the harness's MPI.
foreach(name init_cost split_cost)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE bench_forks)
endforeach()

if(MPI_C_FOUND)
  add_executable(wait_cost wait_cost.c)
  target_link_libraries(wait_cost PRIVATE bench_harness MPI::MPI_C)
  add_executable(mpi_patterns mpi_patterns.c)
  target_link_libraries(mpi_patterns PRIVATE MPI::MPI_C)
endif()

add_executable(put_perf put_perf.c)
target_link_libraries(put_perf PRIVATE bench_harness Threads::Threads)

# compare.py compiles a copy of its own. This one keeps the source under the build's checks.
add_executable(floors floors.c)
target_link_libraries(floors PRIVATE bench_harness Threads::Threads)

add_executable(allocator_cost allocator_cost.c)
target_link_libraries(allocator_cost PRIVATE bench_harness)

add_executable(compress_perf compress_perf.c)
target_link_libraries(compress_perf PRIVATE bench_harness m)

# This one times the library's insides.
add_executable(codec_cost codec_cost.c $<TARGET_OBJECTS:bench_fail>)
target_link_libraries(codec_cost PRIVATE lcal_objects)

add_executable(call_cost call_cost.c)
target_link_libraries(call_cost PRIVATE bench_harness Threads::Threads)
