# libFuzzer targets. run.sh says how to build and run them.
if(NOT LCCL_SANITIZE MATCHES fuzzer)
  # Never built: it gives clang-tidy the flags for these files.
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzzer_sources PRIVATE lcal_objects)
  target_include_directories(fuzzer_sources PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  return()
endif()

add_custom_target(fuzzers)

# No fuzzer folds, and instrumenting the kernels would take most of the build's time.
file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/collectives/fold/*.c)
set_property(SOURCE ${kernels} TARGET_DIRECTORY lcal_objects
  APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)

# The arguments after the name are functions that the target replaces.
function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE lcal_objects)
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_fuzzer(connection)
add_fuzzer(environment getaddrinfo)
add_fuzzer(tuning_file)
add_fuzzer(unique_id)
foreach(name control status bootstrap_server bootstrap_client)
  add_fuzzer(${name} event_loop_serve event_loop_connect event_loop_listen socket_connect send
    thread_start pthread_detach clock_gettime nanosleep)
  target_sources(fuzz_${name} PRIVATE script.c)
endforeach()
target_link_options(fuzz_control PRIVATE LINKER:--wrap=bootstrap_wait_beside)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
set(info ${PROJECT_SOURCE_DIR}/tools/info)
file(GLOB command CONFIGURE_DEPENDS ${info}/status/*.c)
target_sources(fuzz_status PRIVATE ${command} ${info}/output.c ${info}/units.c)
target_include_directories(fuzz_status PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(fuzz_status PRIVATE PkgConfig::JANSSON)
target_link_options(fuzz_status PRIVATE LINKER:--wrap=recvmsg,--wrap=sendmsg)
