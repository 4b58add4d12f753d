# What pyproject.toml builds: the shared library alone, placed inside the package.
cmake_minimum_required(VERSION 3.18)
project(lccl_python LANGUAGES C)

# With no search path of its own, the library gets the interpreter's hwloc and OpenSSL. Otherwise it
# could load the system's older copies into a conda process, and break a later `import ssl`.
set(CMAKE_SKIP_RPATH ON)

add_subdirectory(.. lccl EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:lcal> DESTINATION lccl RENAME liblcal.so)
