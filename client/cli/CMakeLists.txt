file(GLOB sources CONFIGURE_DEPENDS *.cc)
tensorkeep_program(tensorkeep
  SOURCES ${sources}
  LINK
    tensorkeep::client tensorkeep::op_spec tensorkeep::token_file CLI11::CLI11
    absl::synchronization nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_compile_definitions(tensorkeep PRIVATE
  TENSORKEEP_VERSION="${PROJECT_VERSION}")

# It runs once, and optimizing CLI11 takes longer than all the rest.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -O0)
