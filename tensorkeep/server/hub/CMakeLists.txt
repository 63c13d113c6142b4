# The Hugging Face Hub's API, over the handlers of our own.
tensorkeep_library(server_hub
  PUBLIC tensorkeep::hub_wire tensorkeep::server_api tensorkeep::server_http
  PRIVATE tensorkeep::conventions tensorkeep::http_client OpenSSL::Crypto)
