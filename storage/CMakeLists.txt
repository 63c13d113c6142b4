tensorkeep_library(storage
  SOURCES
    chunk_batch.cc chunk_reader.cc chunk_table.cc collector.cc
    disk_pack_store.cc manifest.cc manifest_edits.cc pack_builder.cc pins.cc
    put.cc receipts.cc snapshot.cc sqlite_catalog.cc sqlite_connection.cc
    staged_part.cc store.cc tags.cc tiling.cc upload_table.cc upload_writer.cc
    uploads.cc usage.cc verify.cc version_builder.cc version_commit.cc
    version_reader.cc version_table.cc versions.cc write_behind.cc
  PUBLIC tensorkeep::messages absl::flat_hash_map absl::flat_hash_set
         absl::node_hash_map absl::synchronization
  PRIVATE SQLite::SQLite3)
