// Gives stored chunks a new place, and perhaps a new form.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_MOVER_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_MOVER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <map>
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/chunks/pack_builder.h"

namespace tensorkeep {

// A chunk moves in the transaction that seals its new pack, unless it has moved
// or gone meanwhile. Not thread-safe, and of no use after an error.
class ChunkMover {
 public:
  ChunkMover(Store& store, PackBuilder::Purpose purpose)
      : store_(store), pack_(store, purpose) {}

  // Commits whenever a pack is full.
  absl::Status Add(const std::string& space, const ChunkRow& row,
                   const StoredChunk& copy);

  // Adds the live chunks of a pack as they are, and returns whether it has any.
  // A damaged one is marked and stays, in case its bytes can be recovered.
  absl::StatusOr<bool> Evacuate(int64_t pack);

  absl::Status Commit();

 private:
  // Neighbours in the pack of that name.
  absl::Status AddRun(const std::string& pack,
                      std::span<const ListedChunk> run);

  Store& store_;
  PackBuilder pack_;
  std::map<std::string, std::vector<ChunkMove>> moves_;  // By namespace.
  size_t move_count_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_MOVER_H_
