# What every front end shares: calls and their admission, connections, options,
# logging and metrics.
tensorkeep_library(server_core
  PUBLIC tensorkeep::credentials tensorkeep::rpc tensorkeep::storage_model
  PRIVATE PkgConfig::prometheus spdlog::spdlog)
