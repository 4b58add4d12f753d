# Somebody else's project, which .ci/package builds outside the checkout with the README's sum.c.
cmake_minimum_required(VERSION 3.18)
project(consumer C)

if(LCCL_URL)
  include(FetchContent)
  FetchContent_Declare(lccl GIT_REPOSITORY ${LCCL_URL} GIT_TAG ${LCCL_COMMIT})
  FetchContent_MakeAvailable(lccl)
else()
  find_package(lcal 0.1 REQUIRED)
endif()

add_executable(sum sum.c)
target_link_libraries(sum PRIVATE lcal::lcal)
add_executable(sum_static sum.c)
target_link_libraries(sum_static PRIVATE lcal::lcal_static)
