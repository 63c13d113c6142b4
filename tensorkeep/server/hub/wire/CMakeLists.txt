# Parsers for what the Hub's clients send. They know nothing of the store.
tensorkeep_library(hub_wire
  PUBLIC tensorkeep::tensor nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::lz4)

# At -O2, GCC leaves the loop that regroups bytes scalar.
target_compile_options(tensorkeep_hub_wire PRIVATE $<$<CONFIG:Release>:-O3>)
