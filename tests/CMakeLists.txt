pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(NOT CRITERION_FOUND)
  message(STATUS "Criterion is not installed, so the tests are not built")
  return()
endif()

# One Criterion program from the C files of a folder. Criterion loses timeouts when it runs tests
# in parallel, hence -j1.
function(add_suite folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.c)
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${folder} PRIVATE PkgConfig::CRITERION ${ARGN})
  add_test(NAME ${folder} COMMAND test_${folder} -j1)
  set_tests_properties(${folder} PROPERTIES
    LABELS criterion TIMEOUT 900 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file ${folders})
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
