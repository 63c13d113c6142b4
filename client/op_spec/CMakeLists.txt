tensorkeep_library(op_spec
  SOURCES generator.cc op_spec.cc scanner.cc
  PUBLIC tensorkeep::tensor)
