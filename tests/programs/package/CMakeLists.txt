# The README's program, linked with each library.
set(readme ${PROJECT_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${readme})
file(READ ${readme} text)
string(REGEX MATCH "```c\n([^`]*)```" block "${text}")
file(GENERATE OUTPUT sum.c CONTENT "${CMAKE_MATCH_1}")
foreach(library lcal lcal_static)
  add_executable(sum_${library} ${CMAKE_CURRENT_BINARY_DIR}/sum.c)
  target_link_libraries(sum_${library} PRIVATE ${library})
  add_test(NAME programs/package/readme_program_with_${library}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_sum.sh $<TARGET_FILE:sum_${library}>)
endforeach()

add_test(NAME programs/package/exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_suite(lcal)
