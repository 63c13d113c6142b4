file(GLOB sources CONFIGURE_DEPENDS *.cc)
tensorkeep_test(server_test
  SOURCES ${sources}
  LINK tensorkeep::server tensorkeep::hub_wire PkgConfig::lz4)
tensorkeep_seeds(server_test)
