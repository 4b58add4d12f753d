pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(FABRIC REQUIRED libfabric>=1.11) # headers only: it is loaded on demand

# The library's objects with their internal names in reach, for the tests.
add_library(lcal_objects OBJECT)
set_target_properties(lcal_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(lcal_objects PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(lcal_objects SYSTEM PUBLIC ${FABRIC_INCLUDE_DIRS})
target_link_libraries(lcal_objects PUBLIC
  PkgConfig::HWLOC PkgConfig::OPENSSL Threads::Threads ${CMAKE_DL_LIBS} m)
math(EXPR version_number
  "${PROJECT_VERSION_MAJOR} * 10000 + ${PROJECT_VERSION_MINOR} * 100 + ${PROJECT_VERSION_PATCH}")
target_compile_definitions(lcal_objects PUBLIC LCCL_VERSION=${version_number})

# The layers, lowest first. A folder includes only those before it.
foreach(layer base device_emu topology transport collectives comm api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.c)
  target_sources(lcal_objects PRIVATE ${sources})
endforeach()

# Only these files may use instructions beyond the baseline; fold.c checks the CPU for them.
# PREFETCHW needs no check: the CPUs with AVX2 that lack it ignore it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(SOURCE collectives/fold/avx2.c PROPERTY COMPILE_OPTIONS -mavx2 -mf16c -mprfchw)
  set_property(SOURCE collectives/fold/avx512.c PROPERTY COMPILE_OPTIONS
    -mavx512f -mavx512bw -mavx512dq -mprfchw -ffp-contract=off)
endif()

add_library(lcal SHARED)
add_library(lcal::lcal ALIAS lcal)
target_link_libraries(lcal PRIVATE lcal_objects)
target_include_directories(lcal PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/lcal>)
# nodelete: the library's threads and fork handlers must outlive a dlclose.
target_link_options(lcal PRIVATE LINKER:-z,nodelete)
set_target_properties(lcal PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
