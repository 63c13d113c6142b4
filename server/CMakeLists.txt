file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
tensorkeep_library(server
  SOURCES ${sources}
  PUBLIC tensorkeep::rpc tensorkeep::serializers tensorkeep::storage
         tensorkeep::token_file spdlog::spdlog
  PRIVATE CLI11::CLI11 gRPC::grpc++_reflection OpenSSL::SSL
          PkgConfig::microhttpd PkgConfig::prometheus)
target_compile_definitions(tensorkeep_server PRIVATE
  TENSORKEEP_VERSION="${PROJECT_VERSION}")

tensorkeep_program(tensorkeep-server
  SOURCES main.cc LINK tensorkeep::server OpenSSL::Crypto)

# It runs once, and optimizing CLI11 takes longer than all the rest.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)
