#include "tensorkeep/storage/versions/version_reader.h"

#include <algorithm>
#include <span>

#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/box_copy.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

// Runs at least this long are served in place; shorter ones are gathered.
constexpr uint64_t kMinRunBytesInPlace = 256 * kKiB;

// A reader of one whole blob usually goes on to the next ones, in order.
void ListLaterBlobs(const Manifest& manifest, const BlobEntry& blob,
                    ReadAhead::Window& next) {
  if (!next.may_guess()) return;
  const std::span blobs(manifest.blobs);
  for (auto later = std::ranges::upper_bound(
           blobs, &blob, {}, [](const BlobEntry& each) { return &each; });
       later != blobs.end(); ++later) {
    for (const Tile& tile : later->tiles) {
      for (const ChunkRef& chunk : tile.chunks) {
        if (!next.Add(chunk)) return;
      }
    }
  }
}

class BoxSource final : public Source {
 public:
  // What one tile gives to the box.
  struct Share {
    const Tile* tile;
    BoxCopy copy;
  };

  BoxSource(VersionReader& reader, const BlobEntry& blob, uint64_t size,
            std::vector<Share> shares)
      : reader_(reader), blob_(blob), size_(size), shares_(std::move(shares)) {}

  uint64_t size() const override { return size_; }

  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    position_ = offset;
    return About("blob", blob_.spec.name, Read(offset));
  }

 private:
  absl::StatusOr<Bytes> Read(uint64_t offset) {
    for (const auto& [tile, copy] : shares_) {
      // Strings and bytes have no runs: they are only ever read whole.
      if (copy.run_count() == 0) return ReadTile(*tile, offset, size_);
      const uint64_t index = copy.FirstRunPast(offset);
      if (index == copy.run_count()) continue;
      const BoxCopy::Run run = copy.RunAt(index);
      if (run.to > offset) continue;
      if (copy.run_bytes() < std::min(kMinRunBytesInPlace, size_)) break;
      return ReadTile(*tile, run.from + (offset - run.to),
                      run.to + copy.run_bytes() - offset);
    }
    return Gather(offset);
  }

  absl::StatusOr<Bytes> Gather(uint64_t start) {
    const uint64_t end = std::min(size_, start + kMaxChunkBytes);
    TK_ASSIGN_OR_RETURN(const Buffer out, HostDevice().Allocate(end - start));
    for (const auto& [tile, copy] : shares_) {
      for (uint64_t index = copy.FirstRunPast(start); index < copy.run_count();
           ++index) {
        const BoxCopy::Run run = copy.RunAt(index);
        if (run.to >= end) break;
        const uint64_t stop = std::min(end, run.to + copy.run_bytes());
        for (uint64_t at = std::max(start, run.to); at < stop;) {
          TK_ASSIGN_OR_RETURN(
              const Bytes bytes,
              ReadTile(*tile, run.from + (at - run.to), stop - at));
          at += bytes.view().copy(out.data() + (at - start), bytes.size());
        }
      }
    }
    return out.bytes();
  }

  absl::StatusOr<Bytes> ReadTile(const Tile& tile, uint64_t offset,
                                 uint64_t max_size) {
    TK_ASSIGN_OR_RETURN(
        const Bytes chunk,
        reader_.ReadChunk(tile.chunks[offset / chunk_bytes_], &blob_,
                          [this](ReadAhead::Window& next) { ListNext(next); }));
    return chunk.Sub(offset % chunk_bytes_, max_size);
  }

  void ListNext(ReadAhead::Window& next) const {
    for (const Share& share : shares_) {
      if (!ListShare(share, next)) return;
    }
    if (size_ == blob_.spec.bytes && position_ + next.reach() >= size_)
      ListLaterBlobs(reader_.indexed().manifest(), blob_, next);
  }

  // Adds the chunks of one tile that the box needs within the window's reach.
  bool ListShare(const Share& share, ReadAhead::Window& next) const {
    const BoxCopy& copy = share.copy;
    const std::vector<ChunkRef>& chunks = share.tile->chunks;
    if (copy.run_count() == 0) {
      return std::ranges::all_of(
          std::span(chunks).subspan(position_ / chunk_bytes_),
          [&](const ChunkRef& chunk) { return next.Add(chunk); });
    }
    uint64_t from = 0;  // All of the tile before this is dealt with.
    for (uint64_t index = copy.FirstRunPast(position_);
         index < copy.run_count(); index = FirstRunFrom(copy, index, from)) {
      const BoxCopy::Run run = copy.RunAt(index);
      from = std::max(from, run.from + (std::max(position_, run.to) - run.to));
      if (run.to + (from - run.from) >= position_ + next.reach()) break;
      if (!next.Add(chunks[from / chunk_bytes_])) return false;
      from += chunk_bytes_ - from % chunk_bytes_;
    }
    return true;
  }

  // The first run, from `low` on, that ends past byte `from` of its tile.
  static uint64_t FirstRunFrom(const BoxCopy& copy, uint64_t low,
                               uint64_t from) {
    for (uint64_t high = copy.run_count(); low < high;) {
      const uint64_t middle = low + (high - low) / 2;
      if (copy.RunAt(middle).from + copy.run_bytes() > from) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  VersionReader& reader_;
  const BlobEntry& blob_;
  const uint32_t chunk_bytes_ = ChunkBytes(blob_.spec.dtype);
  uint64_t size_;
  std::vector<Share> shares_;
  uint64_t position_ = 0;  // Of the read in progress.
};

// From extent `index` of `file` up to the next blob. A reader of one whole file
// usually goes on to the next ones, in order.
void ListLiterals(const Manifest& manifest, const FileEntry& file, size_t index,
                  ReadAhead::Window& next) {
  const auto list = [&](std::span<const Extent> extents) {
    return std::ranges::all_of(extents, [&](const Extent& extent) {
      return !extent.blob && next.Add(extent.literal);
    });
  };
  if (!list(std::span(file.extents).subspan(index)) || !next.may_guess())
    return;
  auto later = std::ranges::upper_bound(
      manifest.files, &file, {}, [](const FileEntry& each) { return &each; });
  while (later != manifest.files.end() && list(later->extents)) ++later;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> VersionReader::OpenBlob(
    const BlobEntry& blob, const Box& box) {
  const BlobSpec& spec = blob.spec;
  if (!spec.is_dense()) {
    return std::make_unique<BoxSource>(
        *this, blob, spec.bytes,
        std::vector<BoxSource::Share>{{.tile = &blob.tiles.front()}});
  }
  std::vector<BoxSource::Share> shares;
  for (const Tile& tile : blob.tiles) {
    TK_ASSIGN_OR_RETURN(
        BoxCopy copy,
        About("blob", spec.name, BoxCopy::Plan(spec.dtype, tile.box, box)));
    if (copy.run_count() > 0) shares.push_back({&tile, std::move(copy)});
  }
  TK_ASSIGN_OR_RETURN(const uint64_t size, ByteSize(spec.dtype, box.shape));
  return std::make_unique<BoxSource>(*this, blob, size, std::move(shares));
}

std::unique_ptr<Source> VersionReader::OpenFile(const FileEntry& file) {
  std::vector<uint64_t> ends;
  ends.reserve(file.extents.size());
  for (const Extent& extent : file.extents) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + extent.size);
  }
  return std::make_unique<ChainSource>(
      std::move(ends),
      [this, &file](size_t index) -> absl::StatusOr<ChainSource::Link> {
        const Extent& extent = file.extents[index];
        if (!extent.blob) {
          const auto list = [&](ReadAhead::Window& next) {
            ListLiterals(indexed_->manifest(), file, index, next);
          };
          TK_ASSIGN_OR_RETURN(
              Bytes bytes,
              About("file", file.path, ReadChunk(extent.literal, &file, list)));
          return ChainSource::Link{
              std::make_unique<MemorySource>(std::move(bytes))};
        }
        const BlobEntry& blob = indexed_->manifest().blobs[*extent.blob];
        TK_ASSIGN_OR_RETURN(auto source,
                            OpenBlob(blob, Box::Whole(blob.spec.shape)));
        return ChainSource::Link{std::move(source), extent.blob_offset};
      });
}

absl::StatusOr<Bytes> VersionReader::ReadChunk(const ChunkRef& ref,
                                               const void* whole,
                                               ReadAhead::Lister list) {
  if (ref.hash != last_hash_)
    ahead_.Before(*chunks_, indexed_->space(), ref, whole, list);
  return ReadChunk(ref);
}

absl::StatusOr<Bytes> VersionReader::ReadChunk(const ChunkRef& ref) {
  if (!last_chunk_.empty() && ref.hash == last_hash_) return last_chunk_;
  absl::StatusOr<Bytes> chunk = chunks_->Read(indexed_->space(), ref);
  if (!chunk.ok()) return ExplainFailure(chunk.status());
  last_hash_ = ref.hash;
  return last_chunk_ = *std::move(chunk);
}

absl::StatusOr<StoredChunk> VersionReader::ReadToPassOn(const BlobEntry& blob,
                                                        const ChunkRef& ref) {
  if (!last_chunk_.empty() && ref.hash == last_hash_)
    return StoredChunk{.bytes = last_chunk_};
  const auto list = [&](ReadAhead::Window& next) {
    const std::span<const ChunkRef> rest(&ref,
                                         &blob.tiles.front().chunks.back() + 1);
    if (std::ranges::all_of(
            rest, [&](const ChunkRef& chunk) { return next.Add(chunk); }))
      ListLaterBlobs(indexed_->manifest(), blob, next);
  };
  ahead_.Before(*chunks_, indexed_->space(), ref, &blob, list,
                ChunkForm::kPlainOrCompressed);
  absl::StatusOr<StoredChunk> chunk =
      chunks_->ReadToPassOn(indexed_->space(), ref);
  if (!chunk.ok())
    return About("blob", blob.spec.name, ExplainFailure(chunk.status()));
  if (chunk->codec == kPlainCodec) {
    last_hash_ = ref.hash;
    last_chunk_ = chunk->bytes;
  }
  return chunk;
}

absl::Status VersionReader::ExplainFailure(const absl::Status& status) {
  if (ReasonOf(status) != Reason::kChunkNotFound) return status;
  TK_ASSIGN_OR_RETURN(const bool retained,
                      IsRetained(store_, indexed_->version()));
  if (retained) return MakeError(Reason::kDamagedData, MessageOf(status));
  return Error(Reason::kVersionNotFound,
               "{} was purged while it was being read",
               Quote(indexed_->version().ref()));
}

}  // namespace tensorkeep
