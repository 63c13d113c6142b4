// The blobs, slices and files of a version, as sources of bytes.

#ifndef TENSORKEEP_STORAGE_VERSIONS_VERSION_READER_H_
#define TENSORKEEP_STORAGE_VERSIONS_VERSION_READER_H_

#include <memory>
#include <utility>

#include "tensorkeep/storage/chunks/read_ahead.h"
#include "tensorkeep/storage/versions/manifest_index.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// Not thread-safe; it must outlive the sources that it opens. They buffer two
// chunks at most, and read only those that they need; from a remote store they
// also prefetch. Their errors name the blob or file: kDamagedData, or
// kVersionNotFound if it is purged meanwhile.
class VersionReader {
 public:
  VersionReader(Store& store, std::shared_ptr<ChunkSource> chunks,
                std::shared_ptr<const ManifestIndex> indexed)
      : store_(store),
        chunks_(std::move(chunks)),
        indexed_(std::move(indexed)) {}

  // Borrows `chunks`.
  VersionReader(Store& store, ChunkSource& chunks,
                std::shared_ptr<const ManifestIndex> indexed)
      : VersionReader(store, {std::shared_ptr<void>(), &chunks},
                      std::move(indexed)) {}

  const ManifestIndex& indexed() const { return *indexed_; }
  std::shared_ptr<const ManifestIndex> shared_indexed() const {
    return indexed_;
  }

  // The row-major bytes of a box, which BlobSpec::OfBox has accepted.
  // kInvalidSlice if it cuts through a block.
  absl::StatusOr<std::unique_ptr<Source>> OpenBlob(const BlobEntry& blob,
                                                   const Box& box);

  std::unique_ptr<Source> OpenFile(const FileEntry& file);

  absl::StatusOr<Bytes> ReadChunk(const ChunkRef& ref);

  // The same, for a part of `whole`, whose later chunks `list` can give.
  absl::StatusOr<Bytes> ReadChunk(const ChunkRef& ref, const void* whole,
                                  ReadAhead::Lister list);

  // Reads `ref`, which is an element of the chunks of the blob's one tile, as
  // ChunkSource::ReadToPassOn does.
  absl::StatusOr<StoredChunk> ReadToPassOn(const BlobEntry& blob,
                                           const ChunkRef& ref);

 private:
  absl::Status ExplainFailure(const absl::Status& status);

  Store& store_;
  std::shared_ptr<ChunkSource> chunks_;
  std::shared_ptr<const ManifestIndex> indexed_;
  Digest last_hash_;
  Bytes last_chunk_;
  ReadAhead ahead_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_VERSION_READER_H_
