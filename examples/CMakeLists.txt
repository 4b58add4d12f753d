# A plug-in needs the header alone: it does not link with the library.
add_library(topo_plugin MODULE topo_plugin.c)
target_include_directories(topo_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(topo_plugin PROPERTIES PREFIX "")

foreach(name halo_exchange custom_allgather matmul_allreduce survive_a_kill)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE lcal::lcal)
endforeach()
