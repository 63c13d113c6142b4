# A version's graph, as the CLI and Python show it.
tensorkeep_library(client_graphs
  PUBLIC tensorkeep::client
  PRIVATE nlohmann_json::nlohmann_json)
