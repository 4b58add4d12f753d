pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(NOT CRITERION_FOUND)
  message(STATUS "Criterion is not installed, so the tests are not built")
  return()
endif()

# One Criterion program from the C files of this folder, linked with the arguments: unit/base gives
# test_unit_base, and sets `suite` to that name. Criterion loses timeouts when it runs tests in
# parallel, so JOBS is only for suites whose tests have deadlines of their own. A slow suite gives
# roughly its SECONDS, so that CTest starts it first and does not end up waiting for it alone.
function(add_suite)
  cmake_parse_arguments(suite "" "JOBS;SECONDS" "" ${ARGN})
  if(NOT suite_JOBS)
    set(suite_JOBS 1)
  endif()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / _ suite test_${folder})
  set(suite ${suite} PARENT_SCOPE)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_executable(${suite} ${sources})
  target_link_libraries(${suite} PRIVATE
    test_support PkgConfig::CRITERION ${suite_UNPARSED_ARGUMENTS})
  add_test(NAME ${folder} COMMAND ${suite} -j${suite_JOBS})
  set_tests_properties(${folder} PROPERTIES
    LABELS criterion TIMEOUT 900 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
  if(suite_SECONDS)
    set_tests_properties(${folder} PROPERTIES COST ${suite_SECONDS})
  endif()
endfunction()

add_subdirectory(support)
add_subdirectory(unit/collectives/fold)
file(GLOB folders CONFIGURE_DEPENDS */*/CMakeLists.txt)
foreach(list_file ${folders})
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
