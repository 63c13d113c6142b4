// Reads chunks, and verifies each against its checksum.

#ifndef TENSORKEEP_STORAGE_CHUNKS_CHUNK_READER_H_
#define TENSORKEEP_STORAGE_CHUNKS_CHUNK_READER_H_

#include <array>
#include <atomic>
#include <span>
#include <string_view>

#include <utility>
#include <vector>
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/store/disk_cache.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/tensor/bytes.h"
#include "tensorkeep/tensor/reason.h"

namespace tensorkeep {

// Whether a read failed because its chunk is damaged or gone.
inline bool IsLost(const absl::Status& status) {
  return ReasonOf(status) == Reason::kDamagedData ||
         ReasonOf(status) == Reason::kChunkNotFound;
}

// Thread-safe.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;

  // The chunk's plain bytes, which match its checksum. kChunkNotFound if the
  // namespace no longer has it; kDamagedData if it is lost.
  virtual absl::StatusOr<Bytes> Read(std::string_view space,
                                     const ChunkRef& ref) = 0;

  // The same, but a chunk that is stored compressed may come so, once it is
  // found sound. It is never a delta.
  virtual absl::StatusOr<StoredChunk> ReadToPassOn(std::string_view space,
                                                   const ChunkRef& ref) {
    TK_ASSIGN_OR_RETURN(Bytes plain, Read(space, ref));
    return StoredChunk{.bytes = std::move(plain)};
  }

  // Whether a read may take a round trip.
  virtual bool is_remote() const { return false; }
  // How many bytes ahead it pays to say which chunks will be read.
  virtual uint64_t reach() const { return 0; }
  virtual void Expect(std::string_view /*space*/,
                      std::span<const ChunkRef> /*refs*/, ChunkForm /*form*/) {}
};

// Reads from the store, and marks the chunks that it finds damaged.
class ChunkReader final : public ChunkSource {
 public:
  explicit ChunkReader(Store& store) : store_(store) {}

  absl::StatusOr<Bytes> Read(std::string_view space,
                             const ChunkRef& ref) override;
  absl::StatusOr<StoredChunk> ReadToPassOn(std::string_view space,
                                           const ChunkRef& ref) override;
  bool is_remote() const override {
    return store_.has_remote_packs() || store_.catalog().shared();
  }
  uint64_t reach() const override;
  void Expect(std::string_view space, std::span<const ChunkRef> refs,
              ChunkForm form) override;

  // Checks a stored chunk before a write relies on it, by reading it back past
  // our caches. It fails as Read does, and gives kDamagedData only after
  // marking the chunk. S3 checks its own bytes but may have lost a whole
  // object, so there one read vouches for the next chunks of the same pack.
  absl::Status Confirm(std::string_view space, const ChunkRow& row);
  // The same for many, of which it passes over the absent. It empties those
  // that are lost, and fails only for other causes.
  absl::Status Confirm(std::string_view space, FoundChunks& rows,
                       const CancelCheck& cancel_check = absl::OkStatus);

  // Reads each chunk past every cache, the system's too, and checks its
  // SHA-256.
  // It unmarks those that are sound. Each result is what Read would fail with.
  // It uses a few cores.
  std::vector<absl::Status> Verify(std::string_view space,
                                   std::span<const ChunkRef> refs);

  // As Read, but in the form that it is stored in, and past any cache of ours.
  absl::StatusOr<StoredChunk> ReadStored(std::string_view space,
                                         const ChunkRef& ref);

 private:
  enum class Purpose : uint8_t {
    kRead,
    kConfirm,
    kVerify,
    kVerifyLater,  // The caller checks the hash.
  };

  struct Loaded {
    StoredChunk stored;
    Bytes plain;
    bool marked = false;  // As damaged.
  };

  absl::StatusOr<StoredChunk> ReadAs(std::string_view space,
                                     const ChunkRef& ref, ChunkForm form);

  // Looks these chunks up together, where each would take a round trip of its
  // own. A failure is left for their reads to meet.
  void LocateAhead(std::string_view space, std::span<const ChunkRef> refs);
  void VerifyRound(std::string_view space, std::span<const ChunkRef> refs,
                   std::span<absl::Status> results);

  // It uses up what LocateAhead found, so a second call asks the catalog.
  Location Locate(std::string_view space, const Digest& hash);

  // `depth` counts the deltas that wait for this chunk.
  absl::StatusOr<Loaded> Load(std::string_view space, const ChunkRef& ref,
                              Purpose purpose, int depth = 0);
  absl::StatusOr<Bytes> LoadPlain(std::string_view space, const ChunkRef& ref,
                                  Purpose purpose, int depth = 0);
  absl::StatusOr<Bytes> LoadBase(std::string_view space, const ChunkRow& row,
                                 Purpose purpose, int depth);

  Store& store_;
  std::atomic<int64_t> verified_pack_ = 0;  // The last one.
  // The last one of a chunk, and of each of its bases.
  std::array<std::atomic<int64_t>, kMaxDepth + 1> confirmed_packs_{};

  absl::Mutex mutex_;
  Lru<ChunkKey, LocatedChunk> located_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CHUNKS_CHUNK_READER_H_
