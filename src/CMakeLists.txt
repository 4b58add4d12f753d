pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET libssl libcrypto)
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
foreach(layer base device_emu topology transport collectives p2p trace net control bootstrap comm api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.c)
  list(FILTER sources EXCLUDE REGEX /collectives/verify/)
  target_sources(lcal_objects PRIVATE ${sources})
endforeach()

# The checker and the simulator serve the tools and the tests, and are not in the library.
file(GLOB sources CONFIGURE_DEPENDS collectives/verify/*.c)
add_library(lcal_verify STATIC ${sources})
target_include_directories(lcal_verify PRIVATE
  $<TARGET_PROPERTY:lcal_objects,INTERFACE_INCLUDE_DIRECTORIES>)

# Only these files may use instructions beyond the baseline; fold.c checks the CPU for them.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(SOURCE collectives/fold/avx2.c PROPERTY COMPILE_OPTIONS -mavx2 -mf16c)
  set_property(SOURCE collectives/fold/avx512.c PROPERTY COMPILE_OPTIONS
    -mavx512f -mavx512bw -mavx512dq -ffp-contract=off)
endif()

# nodelete: the library's threads and fork handlers must outlive a dlclose.
set(version_script ${PROJECT_SOURCE_DIR}/cmake/lcal.map)
add_library(lcal SHARED)
target_link_libraries(lcal PRIVATE lcal_objects)
target_link_options(lcal PRIVATE LINKER:-z,nodelete "LINKER:--version-script=${version_script}")
set_target_properties(lcal PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

# An archive hides nothing, so the objects become one, in which internal names can be local.
add_custom_command(OUTPUT lcal.o
  COMMAND ${CMAKE_LINKER} -r -o lcal.o $<TARGET_OBJECTS:lcal_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden lcal.o
  DEPENDS lcal_objects $<TARGET_OBJECTS:lcal_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(lcal_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/lcal.o)
target_link_libraries(lcal_static INTERFACE
  ${HWLOC_LDFLAGS} ${OPENSSL_LDFLAGS} -pthread -l${CMAKE_DL_LIBS} -lm)
set_target_properties(lcal_static PROPERTIES
  OUTPUT_NAME lcal LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

foreach(library lcal lcal_static)
  add_library(lcal::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/lcal>)
endforeach()
