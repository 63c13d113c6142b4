# Reading models from the Hugging Face Hub.
tensorkeep_library(client_hub
  PUBLIC tensorkeep::client_transfer tensorkeep::http_client
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
