# Apart from the rest of tensor/, which does not need protobuf.
tensorkeep_library(graph
  SOURCES attributes.cc boundary.cc codec.cc graph.cc
  PUBLIC tensorkeep::tensor
  PRIVATE tensorkeep::protos)
