// The life of a new pack: registered as pending, written, synced, then sealed
// by the transaction that records its chunks.

#ifndef TENSORKEEP_STORAGE_CHUNKS_PACK_BUILDER_H_
#define TENSORKEEP_STORAGE_CHUNKS_PACK_BUILDER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <optional>
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/limits.h"

#include <span>
#include <vector>
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/chunks/pack_index.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// A pack is finished once it passes this size.
inline constexpr uint64_t kPackTargetBytes = 32 * kMiB;

// Builds packs, one after another. Not thread-safe. A pack that is not sealed
// is removed, here or, after a crash, by the collector.
class PackBuilder {
 public:
  // Only packs that replace others may use the disk's reserve.
  enum class Purpose : uint8_t { kNewData, kRepacking };

  explicit PackBuilder(Store& store, Purpose purpose = Purpose::kNewData)
      : store_(store), purpose_(purpose) {}
  PackBuilder(const PackBuilder&) = delete;
  PackBuilder& operator=(const PackBuilder&) = delete;
  ~PackBuilder();

  struct Item {
    std::string_view space;
    ChunkRef ref;
    std::string_view bytes;
    int64_t codec = kPlainCodec;
  };

  // Begins a pack if none is open. After an error, Commit fails too.
  absl::StatusOr<std::vector<ChunkPlace>> Append(std::span<const Item> items);

  // Makes the open pack, if any, durable. Then seals it in one durable
  // transaction with `record`, which adds its chunks to the catalog.
  absl::Status Commit(const Lock& lock, Catalog::Body record);

  uint64_t chunk_size() const { return chunk_size_; }

 private:
  absl::Status Admit(uint64_t bytes);
  absl::Status Begin();
  absl::StatusOr<uint64_t> Finish();
  void Abandon();
  void DropSpare();

  Store& store_;
  const Purpose purpose_;
  uint64_t admitted_ =
      0;            // What may be appended before the disk is asked again.
  int64_t id_ = 0;  // 0 while no pack is open.
  std::string name_;
  std::unique_ptr<PackWriter> writer_;
  PackIndexWriter index_;
  uint64_t chunk_size_ = 0;
  absl::Status error_;

  // More is likely to follow a full pack, so the transaction that seals it also
  // registers the next.
  struct Spare {
    int64_t id = 0;
    std::string name;
    Stopwatch age;
  };
  std::optional<Spare> spare_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CHUNKS_PACK_BUILDER_H_
