# Parsers for what the Hub's clients send. They know nothing of the store.
tensorkeep_library(hub_wire
  PUBLIC tensorkeep::tensor nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::lz4)

# At -O2, GCC leaves the loop that regroups bytes scalar.
target_compile_options(tensorkeep_hub_wire PRIVATE $<$<CONFIG:Release>:-O3>)
# GCC 12 crashes on it at -O3, given the headers that the sanitizers' builds
# precompile at -Og.
set_target_properties(tensorkeep_hub_wire PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
