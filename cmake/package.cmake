# The targets `package` (a .deb) and `package_source` (a tarball).
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The LCCL project")
set(CPACK_PACKAGE_DESCRIPTION "The library liblcal, its headers, the preload for MPI and the bench programs.")
set(CPACK_STRIP_FILES ON)

set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1 (>= 1.11)") # loaded on demand, so not detected
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libhwloc-dev, libssl-dev, openmpi-bin")

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION})
string(REGEX REPLACE "[][+.*?()^$|]" "\\\\\\0" source_pattern ${PROJECT_SOURCE_DIR})
set(CPACK_SOURCE_IGNORE_FILES
  "^${source_pattern}/(\\.git|build[^/]*|\\.[a-z]+_cache)(/|$)" /__pycache__/)

include(CPack)
