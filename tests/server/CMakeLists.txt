tensorkeep_test(server_test
  SOURCES device_cache_test.cc
  LINK tensorkeep::server)
