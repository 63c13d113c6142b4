# find_package(Tensorkeep) gives tensorkeep::client. The libraries are static,
# so whatever they link must be found too.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl CONFIG)
find_dependency(CURL)
find_dependency(fmt CONFIG)
find_dependency(OpenSSL)
find_dependency(gRPC CONFIG)
find_dependency(Protobuf)
find_dependency(PkgConfig)

pkg_check_modules(xxhash QUIET IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd QUIET IMPORTED_TARGET libzstd)
if(NOT xxhash_FOUND OR NOT zstd_FOUND)
  set(Tensorkeep_FOUND FALSE)
  set(Tensorkeep_NOT_FOUND_MESSAGE "pkg-config cannot find libxxhash or libzstd")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/TensorkeepTargets.cmake")
