tensorkeep_test(graph_test
  SOURCES attributes_test.cc graph_test.cc
  LINK tensorkeep::graph)
