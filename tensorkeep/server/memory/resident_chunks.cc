#include "tensorkeep/server/memory/resident_chunks.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"

namespace tensorkeep {
namespace {

// Verifies the copy, since an attached process can write to GPU memory.
absl::StatusOr<Bytes> FetchFromGpu(const Buffer& from, const ChunkRef& ref) {
  TK_ASSIGN_OR_RETURN(const Buffer copy, HostDevice().Allocate(ref.size));
  TK_RETURN_IF_ERROR(from.device().CopyOut(from.data(), copy.span()));
  if (Checksum(copy.bytes().view()) != ref.checksum) {
    return Error(Reason::kDamagedData, "chunk {} has been changed",
                 ref.hash.ToString());
  }
  return copy.bytes();
}

}  // namespace

ResidentChunks::ResidentChunks(Caches& caches, ChunkSource& store,
                               int64_t version, Keep keep)
    : host_(caches.host()), store_(&store), version_(version), keep_(keep) {
  for (DeviceCache* cache : caches.All()) {
    for (const auto& image : cache->ImagesOf(version))
      places_.push_back({cache, image});
  }
}

ResidentChunks::ResidentChunks(DeviceCache& host, int64_t version)
    : host_(host), store_(nullptr), version_(version), keep_(Keep::kNo) {
  for (const auto& image : host.ImagesOf(version))
    places_.push_back({&host, image});
}

absl::StatusOr<Bytes> ResidentChunks::Read(std::string_view space,
                                           const ChunkRef& ref) {
  if (std::optional<Bytes> bytes = FindInMemory(space, ref))
    return *std::move(bytes);
  if (store_ == nullptr) return NotInMemory();
  return ShouldKeep(space, ref) ? ReadAndKeep(space, ref)
                                : store_->Read(space, ref);
}

absl::StatusOr<StoredChunk> ResidentChunks::ReadToPassOn(std::string_view space,
                                                         const ChunkRef& ref) {
  if (std::optional<Bytes> bytes = FindInMemory(space, ref))
    return StoredChunk{.bytes = *std::move(bytes)};
  if (store_ == nullptr) return NotInMemory();
  if (!ShouldKeep(space, ref)) return store_->ReadToPassOn(space, ref);
  TK_ASSIGN_OR_RETURN(Bytes plain, ReadAndKeep(space, ref));
  return StoredChunk{.bytes = std::move(plain)};
}

std::optional<Bytes> ResidentChunks::FindInMemory(std::string_view space,
                                                  const ChunkRef& ref) {
  for (const Place& place : places_) {
    if (std::optional<Bytes> bytes = ReadFrom(place, ref)) {
      place.cache->CountHit();
      bytes->set_checksum(ref.checksum);
      return bytes;
    }
  }
  std::optional<Bytes> bytes = host_.FindChunk(space, ref.hash);
  if (!bytes) missed_ = true;
  return bytes;
}

bool ResidentChunks::ShouldKeep(std::string_view space, const ChunkRef& ref) {
  return keep_ == Keep::kYes ||
         (keep_ == Keep::kIfReadAgain && host_.OfferChunk(space, ref));
}

absl::StatusOr<Bytes> ResidentChunks::ReadAndKeep(std::string_view space,
                                                  const ChunkRef& ref) {
  TK_ASSIGN_OR_RETURN(Bytes bytes, store_->Read(space, ref));
  host_.AddChunk(space, ref.hash, bytes);
  return bytes;
}

void ResidentChunks::Expect(std::string_view space,
                            std::span<const ChunkRef> refs, ChunkForm form) {
  std::vector<ChunkRef> absent;
  for (const ChunkRef& ref : refs) {
    const auto has_it = [&](const Place& place) {
      const std::shared_ptr<const Image> image = place.image.lock();
      return image != nullptr && image->OffsetOf(ref.hash).has_value();
    };
    if (std::ranges::none_of(places_, has_it) &&
        !host_.HasChunk(space, ref.hash)) {
      absent.push_back(ref);
    }
  }
  if (store_ == nullptr || absent.empty()) return;
  // The cache has plain chunks. A wrong guess here only costs some time.
  const bool kept =
      keep_ == Keep::kYes || host_.WouldTake(space, absent.back());
  store_->Expect(space, absent, kept ? ChunkForm::kPlain : form);
}

std::optional<Bytes> ResidentChunks::ReadFrom(const Place& place,
                                              const ChunkRef& ref) const {
  const std::shared_ptr<const Image> image = place.image.lock();
  if (image == nullptr || image->retired()) return std::nullopt;
  const std::optional<uint64_t> offset = image->OffsetOf(ref.hash);
  if (!offset) return std::nullopt;
  const Buffer chunk = image->buffer().Sub(*offset, ref.size);
  if (chunk.on_host()) return Bytes(image, {chunk.data(), chunk.size()});

  absl::StatusOr<Bytes> bytes = FetchFromGpu(chunk, ref);
  if (bytes.ok()) return *std::move(bytes);
  Log(LogLevel::kWarning, "dropping a weight set from {}: {}",
      chunk.device().name(), Printable(MessageOf(bytes.status())));
  place.cache->Condemn(version_, *image);
  return std::nullopt;
}

}  // namespace tensorkeep
