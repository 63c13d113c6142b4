# Every library comes from Debian or from conda-forge: see scripts/packages.txt
# and scripts/environment.yml.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)  # Only its headers.
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL 7.87 REQUIRED)  # Its signer takes our hash of the body.
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
# After gRPC, which may have loaded protobuf's own package.
find_package(Protobuf REQUIRED)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
find_package(ZLIB REQUIRED)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
# Its CMake package would also ask for the HTTP libraries of its other parts.
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd>=1.5.1)

if(TENSORKEEP_TESTS)
  find_package(GTest CONFIG REQUIRED)
  find_package(rapidcheck CONFIG REQUIRED)
endif()
