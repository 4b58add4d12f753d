# CTest leaves it out; .ci/rdma.sh runs it.
add_executable(provider_check check.c)
target_link_libraries(provider_check PRIVATE test_support PkgConfig::CRITERION lcal_objects)
