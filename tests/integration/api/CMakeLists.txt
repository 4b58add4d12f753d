add_suite(lcal_objects)

include(CheckLanguage)
check_language(CXX)
set(suffixes c)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  list(APPEND suffixes cpp)
  set(CMAKE_CXX_STANDARD 11)
  set(CMAKE_CXX_EXTENSIONS OFF)
  add_executable(cxx_caller programs/cxx_caller.cpp)
  target_link_libraries(cxx_caller PRIVATE lcal)
  add_test(NAME integration/api/cxx_caller COMMAND cxx_caller)
  set_tests_properties(integration/api/cxx_caller
    PROPERTIES TIMEOUT 60 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
else()
  message(STATUS "There is no C++ compiler, so the headers are tested only as C")
endif()

find_package(MPI QUIET COMPONENTS C)

# Each public header compiles by itself, twice over, as strict C11 and C++11.
add_library(headers_alone OBJECT)
set_target_properties(headers_alone PROPERTIES C_EXTENSIONS OFF)
target_compile_options(headers_alone PRIVATE -pedantic-errors $<$<COMPILE_LANGUAGE:C>:-U_GNU_SOURCE>)
target_include_directories(headers_alone PRIVATE ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/include/*.h)
if(MPI_C_FOUND)
  target_link_libraries(headers_alone PRIVATE MPI::MPI_C)
  target_compile_definitions(headers_alone PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
else()
  list(REMOVE_ITEM headers lcal_mpi.h)
endif()
foreach(header ${headers})
  foreach(suffix ${suffixes})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.${suffix})
    file(GENERATE OUTPUT ${source} CONTENT "#include <${header}>\n#include <${header}>\n")
    target_sources(headers_alone PRIVATE ${source})
  endforeach()
endforeach()

# The flags that keep a launch on loopback are those of Open MPI 4, which leaks by design.
if(MPI_C_FOUND AND MPIEXEC_EXECUTABLE)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
  add_executable(mpi_caller programs/mpi_caller.c)
  target_link_libraries(mpi_caller PRIVATE test_support lcal_objects MPI::MPI_C)
  if(launcher MATCHES "\\((Open MPI|OpenRTE)\\) 4")
    add_test(NAME integration/api/mpi_caller
      COMMAND ${MPIEXEC_EXECUTABLE} -np 3 --allow-run-as-root --oversubscribe
        --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader $<TARGET_FILE:mpi_caller>)
    set_tests_properties(integration/api/mpi_caller PROPERTIES
      TIMEOUT 120 ENVIRONMENT "LCCL_SOCKET_IFNAME=lo;ASAN_OPTIONS=detect_leaks=0")
  endif()
endif()
