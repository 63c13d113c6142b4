tensorkeep_program(tensorkeep
  SOURCES
    arguments.cc commands.cc graph_command.cc graph_json.cc graph_text.cc
    main.cc output_file.cc results_json.cc
    results_text.cc table.cc terminal.cc
    bench_command.cc bench_report.cc generate_command.cc spec_file.cc
  LINK
    tensorkeep::client tensorkeep::op_spec CLI11::CLI11
    nlohmann_json::nlohmann_json)
target_compile_definitions(tensorkeep PRIVATE
  TENSORKEEP_VERSION="${PROJECT_VERSION}")

# It runs once, and optimizing CLI11 takes longer than all the rest.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0)
