pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(NOT CRITERION_FOUND)
  message(STATUS "Criterion is not installed, so the tests are not built")
  return()
endif()

# One Criterion program from the C files of a folder. Criterion loses timeouts when it runs tests
# in parallel, so JOBS is only for suites whose tests have deadlines of their own.
function(add_suite folder)
  cmake_parse_arguments(suite "" JOBS "" ${ARGN})
  if(NOT suite_JOBS)
    set(suite_JOBS 1)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.c)
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${folder} PRIVATE PkgConfig::CRITERION ${suite_UNPARSED_ARGUMENTS})
  add_test(NAME ${folder} COMMAND test_${folder} -j${suite_JOBS})
  set_tests_properties(${folder} PROPERTIES
    LABELS criterion TIMEOUT 900 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file ${folders})
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
