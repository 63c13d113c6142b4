# The command line.
file(GLOB files CONFIGURE_DEPENDS *.cc *.h)
tensorkeep_program(tensorkeep
  SOURCES ${files}
  LINK tensorkeep::client tensorkeep::client_graphs
       tensorkeep::conventions tensorkeep::credentials
       tensorkeep::op_spec CLI11::CLI11 nlohmann_json::nlohmann_json)
tensorkeep_layer(tensorkeep)

# It runs once, and optimizing CLI11 takes longer than all the rest.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -O0)
