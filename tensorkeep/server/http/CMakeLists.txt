# HTTP itself: connections, requests and answers. It knows nothing of models.
tensorkeep_library(server_http
  PUBLIC tensorkeep::server_core
  PRIVATE tensorkeep::http_client Boost::headers)
