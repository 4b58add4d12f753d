# The preload for MPI programs. This folder also builds by itself, against an installed LCCL, to
# serve another MPI than the one that LCCL's own build found.
cmake_minimum_required(VERSION 3.18)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(lccl_mpi LANGUAGES C)
  include(GNUInstallDirs)
  find_package(lcal REQUIRED)
  find_package(MPI REQUIRED COMPONENTS C)
  find_package(PkgConfig REQUIRED)
  find_package(Threads REQUIRED)
  add_compile_definitions(_GNU_SOURCE)
  add_compile_options($<$<CONFIG:>:-O2>)
  set(CMAKE_INSTALL_RPATH $<TARGET_FILE_DIR:lcal::lcal>)
else()
  find_package(MPI QUIET COMPONENTS C)
  set(CMAKE_INSTALL_RPATH $ORIGIN)
endif()

# An MPI's soname stands for its binary interface.
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${MPI_C_LIBRARIES} OUTPUT_VARIABLE headers ERROR_QUIET)
if(NOT MPI_C_FOUND OR MPI_C_VERSION VERSION_LESS 3 OR NOT headers MATCHES "SONAME +(libmpi[^\n]*)")
  message(STATUS "There is no shared library of MPI 3 or later, so liblcal_mpi.so is not built")
  return()
endif()
set(soname ${CMAKE_MATCH_1})
set(CMAKE_C_VISIBILITY_PRESET hidden)

add_library(lcal_mpi SHARED preload.c)
target_compile_definitions(lcal_mpi PRIVATE MPI_SONAME="${soname}")
target_link_libraries(lcal_mpi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

set(collectives moves.c reductions.c uneven_moves.c)
add_library(lcal_mpi_core MODULE ${collectives} connect.c datatypes.c life.c shadow.c)
target_link_libraries(lcal_mpi_core PRIVATE lcal::lcal MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(lcal_mpi lcal_mpi_core)

# By asking for LCCL's libraries itself, under the older kind of search path, the core gets the
# program's copies of them. The system's older OpenSSL would break `import ssl` in conda's Python.
pkg_check_modules(LCCL_NEEDS REQUIRED hwloc libssl libcrypto)
target_link_libraries(lcal_mpi_core PRIVATE ${LCCL_NEEDS_LDFLAGS})
target_link_options(lcal_mpi_core PRIVATE LINKER:--no-as-needed,--disable-new-dtags)

# MPI 4 has each collective a second time, with 64-bit counts.
if(MPI_C_VERSION VERSION_GREATER_EQUAL 4)
  add_library(lcal_mpi_large OBJECT ${collectives})
  set_target_properties(lcal_mpi_large PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(lcal_mpi_large PRIVATE LARGE_COUNTS)
  target_link_libraries(lcal_mpi_large PRIVATE lcal::lcal MPI::MPI_C)
  target_link_libraries(lcal_mpi_core PRIVATE lcal_mpi_large)
  target_compile_definitions(lcal_mpi PRIVATE HAS_LARGE_COUNTS)
endif()

install(TARGETS lcal_mpi lcal_mpi_core DESTINATION ${CMAKE_INSTALL_LIBDIR})
