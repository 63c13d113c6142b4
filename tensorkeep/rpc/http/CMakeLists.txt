# HTTP requests, and URLs.
tensorkeep_library(http_client
  PUBLIC tensorkeep::base
  PRIVATE CURL::libcurl)
