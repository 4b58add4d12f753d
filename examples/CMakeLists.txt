# A plug-in needs the header alone: it does not link with the library.
add_library(topo_plugin MODULE topo_plugin.c)
target_include_directories(topo_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(topo_plugin PROPERTIES PREFIX "")

add_executable(survive_a_kill survive_a_kill.c)
target_link_libraries(survive_a_kill PRIVATE lcal::lcal)

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  foreach(name halo_exchange custom_allgather matmul_allreduce)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE lcal MPI::MPI_C)
  endforeach()
endif()
