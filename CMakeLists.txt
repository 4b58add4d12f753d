cmake_minimum_required(VERSION 3.18)
project(lccl VERSION 0.2.0 DESCRIPTION "Collective communication for CPUs" LANGUAGES C)

include(GNUInstallDirs)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(LCCL_PROGRAMS "Build the bench programs and examples" ${top_level})
option(LCCL_TESTS "Build the tests, if Criterion is installed" ${top_level})
option(LCCL_MPI "Build the preload for MPI programs, if an MPI is found" ${top_level})
option(LCCL_WERROR "Treat warnings as errors" OFF)
set(LCCL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${LCCL_WERROR}>:-Werror>)
add_compile_options($<$<CONFIG:>:-O2>) # within a project that chose no build type
if(LCCL_SANITIZE)
  add_compile_options(-g -fsanitize=${LCCL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${LCCL_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(src)
include(cmake/install.cmake)

if(LCCL_MPI)
  add_subdirectory(adapters/mpi)
endif()

if(LCCL_PROGRAMS)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tools)
endif()

if(LCCL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(top_level)
  include(cmake/package.cmake)
endif()
