// Turns an upload into a version.

#ifndef TENSORKEEP_STORAGE_INGEST_VERSION_BUILDER_H_
#define TENSORKEEP_STORAGE_INGEST_VERSION_BUILDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/ingest/chunk_batch.h"
#include "tensorkeep/storage/ingest/staged_part.h"
#include "tensorkeep/storage/versions/new_version.h"

namespace tensorkeep {

// The caller knows the formats. For each file in turn it calls BeginFile, adds
// the blobs that it finds there, and calls EndFile; then it adds the sets, and
// commits. Pieces that are already the right chunks are not read again. After
// an error the upload stays open. Not thread-safe.
class VersionBuilder {
 public:
  // Gives a stored chunk that is exactly that range, if it knows one.
  using PieceFinder = absl::FunctionRef<std::optional<ChunkRef>(uint64_t offset,
                                                                uint64_t size)>;

  // About how much memory building this upload takes, before any decoding.
  static absl::StatusOr<uint64_t> MemoryNeeded(Store& store,
                                               const UploadRow& upload);

  VersionBuilder(Store& store, UploadRow upload, CancelCheck cancel_check);

  // Call it first. kUploadIncomplete, naming what is missing;
  // kConflictingWrites.
  absl::Status Load();

  // Files are in order of path.
  size_t file_count() const { return files_.size(); }
  const v1::FileSpec& file(size_t index) const {
    return *files_[index]->part.file;
  }
  std::unique_ptr<StagedPart> OpenFile(size_t index) {
    return Open(*files_[index]);
  }

  // Returns the bytes of the next file, which stay valid until EndFile.
  Source& BeginFile();
  // A blob of the current file whose bytes are ranges of any file, end to end.
  absl::Status AddInPlace(BlobSpec spec, size_t file,
                          std::span<const FileRange> ranges);
  absl::Status AddConverted(BlobSpec spec, Source& bytes);
  // A blob of several tiles takes one of the first two for each, then the
  // third.
  absl::StatusOr<Tile> CutTile(DType dtype, Box box, size_t file,
                               uint64_t offset);
  absl::StatusOr<Tile> CopyTile(DType dtype, Box box, Source& bytes);
  absl::Status AddTiled(BlobSpec spec, std::vector<Tile> tiles);
  absl::Status EndFile(std::string format, std::string notice);

  // Valid until the next blob is added.
  std::vector<std::string_view> BlobNames(size_t file) const;

  // The first one added is the primary set, unless some blobs came in no file.
  // It has the blobs of `files`, and of two with one name the later;
  // `data_files` only hold the bytes of some.
  void AddSet(std::string name, std::string format, Metadata metadata,
              std::span<const size_t> files,
              std::span<const size_t> data_files = {});

  // Adds to what EndFile was told.
  void AddNotice(size_t file, std::string_view notice);

  // What has been added so far. Its files have no extents before the commit.
  const Manifest& manifest() const { return manifest_; }

  // Makes the commit fail with kTagConflict unless the model's newest version
  // then has this number. 0 stands for none.
  void ExpectNewest(uint64_t number) { expected_newest_ = number; }

  // Those of the new version. They start out with the parents that it named.
  Annotations& annotations() { return upload_.authorship.annotations; }

  // Says that the new version has the same values as `source`, so that a tag
  // which needs them finite can go by that one's scan.
  void SetSource(VersionRow source) { source_ = std::move(source); }

  // Durable on return. The answer is kept with the upload.
  absl::StatusOr<v1::CommitUploadResponse> Commit(
      const std::vector<std::string>& notices);

  // These four commit a version other than the uploaded one, as deriving and
  // importing do. TakeManifest gives the upload's manifest, whose chunks can
  // then be read; so can those of MakeBlob, which reads from `bytes` only what
  // `find` lacks. AddLiterals stores new bytes. CommitInstead commits a
  // manifest that may cite any chunk of the namespace, with the upload's
  // metadata added.
  absl::StatusOr<Manifest> TakeManifest();
  absl::StatusOr<BlobEntry> MakeBlob(BlobSpec spec, Source& bytes,
                                     PieceFinder find);
  absl::Status AddLiterals(Source& bytes, FileRange range,
                           std::vector<Extent>& extents);
  absl::StatusOr<v1::CommitUploadResponse> CommitInstead(
      Manifest manifest, const std::vector<std::string>& notices,
      std::optional<Provenance> provenance = std::nullopt);

 private:
  struct Staged {
    Part part;
    std::vector<Piece> pieces;
  };

  // A range of a file that is a range of a blob, or else a tile. The file has a
  // tile's chunks as literals, since a box need not be a range of its blob.
  struct Place {
    FileRange range;
    std::optional<uint32_t> blob;
    uint64_t blob_offset = 0;
  };

  std::unique_ptr<StagedPart> Open(const Staged& staged);
  absl::Status CutFiles();
  absl::Status CutFile(size_t file);

  absl::StatusOr<v1::CommitUploadResponse> Insert(
      const std::vector<std::string>& notices, bool cites_others);
  absl::Status ReadParts(Transaction& txn);
  absl::Status AddDirectBlobs();
  absl::StatusOr<std::vector<ChunkRef>> Cut(Source& bytes, FileRange range,
                                            uint32_t chunk_bytes,
                                            PieceFinder find);
  absl::StatusOr<std::vector<ChunkRef>> CutBlob(Source& bytes,
                                                const BlobSpec& spec,
                                                PieceFinder find);
  absl::StatusOr<std::vector<ChunkRef>> Copy(const BlobSpec& spec,
                                             Source& bytes);
  // The chunks of one range, of which the last wait to be hashed together.
  struct NewChunks {
    std::vector<ChunkRef> refs;
    std::vector<Bytes> waiting;
  };
  // Stores those that wait, and adds their refs.
  absl::Status Keep(NewChunks& cut);
  absl::Status AddBlob(BlobSpec spec, std::vector<ChunkRef> chunks);
  absl::Status HoldCited();
  absl::Status CheckHolds(absl::flat_hash_set<Digest> needed,
                          bool cites_others);

  Store& store_;
  UploadRow upload_;
  const CancelCheck cancel_check_;
  ChunkReader chunks_;
  ChunkBatch batch_;
  std::vector<Staged> parts_;
  std::vector<const Staged*> files_;
  Manifest manifest_;
  std::optional<Provenance> provenance_;
  std::optional<VersionRow> source_;
  std::optional<uint64_t> expected_newest_;

  // File i has the blobs from first_blobs_[i] up to first_blobs_[i + 1].
  std::vector<uint32_t> first_blobs_;
  std::unique_ptr<StagedPart> current_;
  std::vector<std::vector<Place>> places_;  // For each file.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_VERSION_BUILDER_H_
