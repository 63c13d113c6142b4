set(server "$<TARGET_FILE:tensorkeep-server>")

tensorkeep_test(client_test
  SOURCES
    faults_test.cc fields_test.cc folders_test.cc gather_test.cc
    graphs_test.cc harness.cc link_gauge_test.cc locks_test.cc manage_test.cc
    proxy.cc values_test.cc writers_test.cc
  LINK tensorkeep::client tensorkeep::client_net absl::synchronization)
add_dependencies(client_test tensorkeep-server)

tensorkeep_test(op_spec_test SOURCES op_spec_test.cc LINK tensorkeep::op_spec)
tensorkeep_seeds(op_spec_test)

# Runs an example against a fresh server; it must print `expected`.
function(tensorkeep_example_test name expected)
  add_test(NAME example_${name}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/with_server.sh" "${server}"
                   "$<TARGET_FILE:${name}>")
  set_tests_properties(example_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}" TIMEOUT 120)
endfunction()

tensorkeep_example_test(put_get "row 1: 4 5 6")
tensorkeep_example_test(checkpoint "the weights are the same")
tensorkeep_example_test(promote "prod is back on @1")

# The flags matter where the libraries were built with sanitizers.
add_test(NAME install_test
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh" "${PROJECT_BINARY_DIR}"
          -G "${CMAKE_GENERATOR}"
          "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
          "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}")
set_tests_properties(install_test PROPERTIES TIMEOUT 600)
