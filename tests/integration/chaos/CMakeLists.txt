add_executable(test_chaos draw.c element.c fault.c main.c model.c perform.c print.c program.c run.c)
target_link_libraries(test_chaos PRIVATE test_support lcal_objects)
add_test(NAME integration/chaos COMMAND test_chaos)
set_tests_properties(integration/chaos PROPERTIES TIMEOUT 600 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)

# Programs that are prone to a race. In 181 two idle ranks connect to each other at the same moment.
# In 235 a destroyed communicator's release moves to a stream that is being synchronised.
foreach(seed 181 235)
    add_test(NAME integration/chaos/${seed} COMMAND test_chaos ${seed})
    set_tests_properties(integration/chaos/${seed}
        PROPERTIES TIMEOUT 600 ENVIRONMENT LCCL_SOCKET_IFNAME=lo)
endforeach()
