tensorkeep_device_test(residency_test
  SOURCES
    attach_test.cc fixture.cc placement_test.cc transfer_test.cc
    ../client/harness.cc
  LINK tensorkeep::client)
add_dependencies(residency_test tensorkeep-server)
