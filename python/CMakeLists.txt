# The extension lccl._native, with the library inside it, and the JAX adapter. pyproject.toml builds
# this folder.
cmake_minimum_required(VERSION 3.18)
project(lccl_python LANGUAGES C)

# With no search path of its own, it gets the interpreter's hwloc and OpenSSL. Otherwise it could
# load the system's older copies into a conda process, and break a later `import ssl`.
set(CMAKE_SKIP_RPATH ON)

add_subdirectory(.. lccl EXCLUDE_FROM_ALL)
add_subdirectory(../adapters/jax jax)

# Buffers are in the stable ABI from Python 3.11. For 3.10 the wheel serves that version alone.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(_native MODULE ${sources})
target_link_libraries(_native PRIVATE lccl_jax_calls lcal::lcal_static Python::Module)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .abi3.so C_VISIBILITY_PRESET hidden)
if(Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030B0000)
endif()
install(TARGETS _native lccl_jax DESTINATION lccl)
