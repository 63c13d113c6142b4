tensorkeep_library(client
  SOURCES
    attach.cc call.cc client.cc connection.cc destinations.cc download.cc
    gather.cc graphs.cc jobs.cc load.cc messages.cc operation.cc part.cc pull.cc
    pull_folder.cc pull_record.cc push.cc save.cc send.cc upload.cc
  PUBLIC tensorkeep::tensor tensorkeep::graph
  PRIVATE
    tensorkeep::rpc absl::function_ref absl::synchronization Threads::Threads
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_subdirectory(op_spec)
add_subdirectory(cli)
