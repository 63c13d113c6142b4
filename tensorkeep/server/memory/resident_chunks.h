// Reads the chunks of one version from the nearest place that has them.

#ifndef TENSORKEEP_SERVER_MEMORY_RESIDENT_CHUNKS_H_
#define TENSORKEEP_SERVER_MEMORY_RESIDENT_CHUNKS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <atomic>
#include "tensorkeep/server/memory/caches.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"

namespace tensorkeep {

// What a read fails with if it may not block, and would have to.
inline absl::Status NotInMemory() { return absl::UnavailableError(""); }

// Tries the version's images, then the host's cached chunks, then the store.
// Thread-safe. It pins no image, but the bytes that it returns keep their image
// allocated for as long as they live.
class ResidentChunks final : public ChunkSource {
 public:
  // Whether chunks that are read from the store are added to the host's cache.
  enum class Keep : uint8_t { kNo, kYes, kIfReadAgain };

  ResidentChunks(Caches& caches, ChunkSource& store, int64_t version,
                 Keep keep);

  // Tries only the host's memory, and then fails with NotInMemory().
  ResidentChunks(DeviceCache& host, int64_t version);

  absl::StatusOr<Bytes> Read(std::string_view space,
                             const ChunkRef& ref) override;
  // A chunk that the cache has, or takes, comes plain.
  absl::StatusOr<StoredChunk> ReadToPassOn(std::string_view space,
                                           const ChunkRef& ref) override;
  bool is_remote() const override {
    return store_ != nullptr && store_->is_remote();
  }
  // A read that memory serves is spared the work of looking ahead.
  uint64_t reach() const override {
    return store_ != nullptr && (missed_ || is_remote()) ? store_->reach() : 0;
  }
  void Expect(std::string_view space, std::span<const ChunkRef> refs,
              ChunkForm form) override;

 private:
  struct Place {
    DeviceCache* cache;
    std::weak_ptr<const Image> image;
  };

  std::optional<Bytes> FindInMemory(std::string_view space,
                                    const ChunkRef& ref);
  bool ShouldKeep(std::string_view space, const ChunkRef& ref);
  absl::StatusOr<Bytes> ReadAndKeep(std::string_view space,
                                    const ChunkRef& ref);
  std::optional<Bytes> ReadFrom(const Place& place, const ChunkRef& ref) const;

  DeviceCache& host_;
  ChunkSource* const store_;  // May be null.
  const int64_t version_;
  const Keep keep_;
  std::vector<Place> places_;
  std::atomic<bool> missed_ = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_RESIDENT_CHUNKS_H_
