# The two parts of the JAX adapter. Only the Python package builds this folder.
add_library(lccl_jax MODULE exports.c)
target_include_directories(lccl_jax PRIVATE ../../include)

add_library(lccl_jax_calls STATIC calls.c member.c)
set_target_properties(lccl_jax_calls PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(lccl_jax_calls PUBLIC lcal::lcal_static)
