// A batch of new chunks, which are deduplicated, stored and committed together.

#ifndef TENSORKEEP_STORAGE_INGEST_CHUNK_BATCH_H_
#define TENSORKEEP_STORAGE_INGEST_CHUNK_BATCH_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <span>
#include "absl/container/node_hash_map.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/chunks/pack_builder.h"

namespace tensorkeep {

class QuotaGuard;

// A few small chunks go into the catalog, and share its sync; more go into a
// pack, unless the namespace has them. Not thread-safe, and of no use after an
// error.
class ChunkBatch {
 public:
  // Where an upload's chunks come from, which decides how they count against
  // the quota.
  enum class Intake : uint8_t { kSent, kDecoded };

  // For a put. Chunks that the store has are kept in memory all the same, in
  // case they are collected before the commit.
  explicit ChunkBatch(Store& store) : store_(store), pack_(store) {}

  // For an upload, which takes a hold on each chunk that the store has, so that
  // its bytes can be dropped at once. `upload` must outlive the batch.
  ChunkBatch(Store& store, const UploadRow& upload,
             Intake intake = Intake::kSent)
      : store_(store), pack_(store), upload_(&upload), intake_(intake) {}

  // `ref` is ChunkRef::Of(bytes). `more_follow` says that another is added at
  // once.
  absl::Status Add(std::string_view space, const ChunkRef& ref, Bytes bytes,
                   bool more_follow = false);

  // True when the batch is large enough to commit, or when its commit would
  // exceed the quota, so that the sender learns that early.
  bool full() const;

  // These run `body` in a durable transaction, and start a new batch.
  // For an upload, which must be open, though `body` runs before that is known:
  // its lease is renewed, it holds all the
  // chunks, and the quota and the disk are checked.
  absl::Status Commit(Catalog::Body body);
  absl::Status Commit() {
    return Commit([](Transaction&) { return absl::OkStatus(); });
  }
  // For puts, whose `body` must Record the chunks, and check the quota. The
  // batch is then of no more use.
  absl::Status Commit(const Lock& lock, Catalog::Body body);

  // What Commit may add to the catalog.
  size_t inline_size() const { return needs_pack() ? 0 : waiting_.bytes(); }

  bool Has(std::string_view space, const Digest& hash) const {
    return entries_.contains({std::string(space), hash});
  }

  struct Holding {
    int64_t holder = 0;
    Digest hash;
  };
  // Makes each holder hold a chunk that was added. `quota` is that of `space`.
  // The body must return its error, after which it runs again.
  absl::Status Record(Transaction& txn, std::string_view space,
                      std::span<const Holding> holdings,
                      QuotaGuard& quota) const;

 private:
  struct Entry {
    ChunkRef ref;
    Bytes bytes;  // Empty once it is in the pack, or held.
    ChunkPlace place;
    bool held = false;
    // A stored copy that could not be read. If it is a delta, only its base may
    // be marked as damaged.
    std::optional<ChunkRow> lost;
  };
  using Entries = absl::node_hash_map<std::pair<std::string, Digest>, Entry>;

  struct Sorted {
    std::vector<Entries::pointer> stored;  // The namespace has a sound copy.
    std::vector<Entries::pointer> fresh;
  };

  // The entries that have not been looked up yet. All batches of the process
  // share one count of their bytes.
  class Waiting {
   public:
    Waiting() = default;
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() { Take(); }

    void Add(Entries::pointer item);
    std::vector<Entries::pointer> Take();

    const std::vector<Entries::pointer>& items() const { return items_; }
    size_t bytes() const { return bytes_; }

   private:
    std::vector<Entries::pointer> items_;
    size_t bytes_ = 0;
  };

  bool needs_pack() const {
    return pack_.chunk_size() > 0 || waiting_.bytes() > kMaxInlineBytes;
  }
  bool ShouldSpill(bool more_follow) const;
  absl::Status CommitForUpload(Transaction& txn, Catalog::Body body) const;
  absl::StatusOr<Sorted> SortWaiting(bool for_pack);
  absl::Status Sort(std::span<const Entries::pointer> items, bool for_pack,
                    Sorted& sorted);
  absl::Status Spill();
  absl::Status HoldStored(const std::vector<Entries::pointer>& stored);

  Store& store_;
  PackBuilder pack_;
  ChunkReader reader_{store_};
  const UploadRow* upload_ = nullptr;
  Intake intake_ = Intake::kSent;
  Entries entries_;
  Waiting waiting_;
  int64_t new_bytes_ = 0;  // In the pack, of chunks that the namespace lacked.
  bool over_quota_ = false;
  // Whether a commit is being tried before any stored copy has been read back.
  bool hoping_ = false;
  absl::Status error_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_CHUNK_BATCH_H_
