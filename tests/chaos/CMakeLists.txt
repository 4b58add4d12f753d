add_executable(test_chaos draw.c element.c fault.c main.c model.c perform.c print.c program.c run.c)
target_link_libraries(test_chaos PRIVATE test_harness lcal_objects)
add_test(NAME chaos COMMAND test_chaos)
set_tests_properties(chaos PROPERTIES TIMEOUT 600 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
