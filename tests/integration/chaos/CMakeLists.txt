add_executable(test_chaos draw.c element.c fault.c main.c model.c perform.c print.c program.c run.c)
target_link_libraries(test_chaos PRIVATE test_support lcal_objects)
add_test(NAME integration/chaos COMMAND test_chaos)
set_tests_properties(integration/chaos PROPERTIES TIMEOUT 600 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)

# In this program two ranks that have been idle connect to each other at the same moment.
add_test(NAME integration/chaos/crossed_connections COMMAND test_chaos 181)
set_tests_properties(integration/chaos/crossed_connections
    PROPERTIES TIMEOUT 600 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
