# An object library's objects go only to targets that name it, so a suite links both:
# add_suite(NAME test_harness lcal_objects).
add_library(test_harness STATIC buffer.c files.c job.c network.c trial.c ../fold/reference.c)
target_include_directories(test_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests
  $<TARGET_PROPERTY:lcal_objects,INTERFACE_INCLUDE_DIRECTORIES>)
