# The program: parses its flags, and puts its parts together.
tensorkeep_library(server
  PUBLIC tensorkeep::server_core tensorkeep::store
  PRIVATE tensorkeep::journal tensorkeep::server_api tensorkeep::server_grpc
          tensorkeep::server_hub tensorkeep::server_monitor tensorkeep::server_pages
          CLI11::CLI11)

tensorkeep_program(tensorkeep-server
  SOURCES main.cc LINK tensorkeep::server OpenSSL::Crypto)

# Flags are parsed once, and optimizing CLI11 takes longer than all the rest.
set_source_files_properties(flags.cc PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
