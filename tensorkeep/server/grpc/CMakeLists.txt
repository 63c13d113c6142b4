# The gRPC front end: the only folder of the server that sees gRPC.
tensorkeep_library(server_grpc
  PUBLIC tensorkeep::server_core tensorkeep::catalog
  PRIVATE tensorkeep::rpc_grpc gRPC::grpc++_reflection)
