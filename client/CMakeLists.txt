file(GLOB sources CONFIGURE_DEPENDS *.cc)
tensorkeep_library(client
  SOURCES ${sources}
  PUBLIC tensorkeep::tensor tensorkeep::graph
  PRIVATE
    tensorkeep::codec tensorkeep::rpc
    absl::function_ref absl::synchronization Threads::Threads
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_subdirectory(op_spec)
add_subdirectory(cli)
