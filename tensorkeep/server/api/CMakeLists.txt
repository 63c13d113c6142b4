# The handlers of the API, which know no transport.
tensorkeep_library(server_api
  PUBLIC tensorkeep::server_auth tensorkeep::server_formats
         tensorkeep::server_maintenance
  PRIVATE tensorkeep::conventions tensorkeep::server_sets)
