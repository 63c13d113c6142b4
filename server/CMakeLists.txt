tensorkeep_library(server
  SOURCES
    api.cc bulk_reads.cc call.cc committer.cc decoder.cc derivation.cc dispatcher.cc
    file_view.cc flags.cc gets.cc health.cc listings.cc metrics.cc selection.cc
    server.cc stored_blobs.cc thread_pool.cc transport.cc upkeep.cc writes.cc
    memory/caches.cc memory/device_cache.cc memory/image.cc
    memory/image_loader.cc memory/leases.cc memory/pin_keeper.cc
    memory/residency.cc memory/resident_chunks.cc
  PUBLIC tensorkeep::rpc tensorkeep::serializers tensorkeep::storage
         spdlog::spdlog
  PRIVATE CLI11::CLI11 gRPC::grpc++_reflection prometheus-cpp::pull)
target_compile_definitions(tensorkeep_server PRIVATE
  TENSORKEEP_VERSION="${PROJECT_VERSION}")

tensorkeep_program(tensorkeep-server SOURCES main.cc LINK tensorkeep::server)
