// Reading an upload, and cutting its blobs into chunks. The rest of
// VersionBuilder is in version_commit.cc.

#include "tensorkeep/storage/ingest/version_builder.h"

#include <algorithm>
#include <utility>

#include <functional>
#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/sha256_kernels.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/model/tiling.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/strings.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kMemoryPerPart = kKiB;
constexpr uint64_t kMemoryPerPiece = 256;
constexpr size_t kFilesReadAhead = 64;

absl::StatusOr<Bytes> CopyRange(Source& source, uint64_t offset, size_t size) {
  TK_ASSIGN_OR_RETURN(const Buffer buffer, HostDevice().Allocate(size));
  TK_RETURN_IF_ERROR(source.ReadInto(offset, buffer.span()));
  return buffer.bytes();
}

// Tiles may come from different devices, but must agree on all else.
bool SameTensor(const BlobSpec& a, const BlobSpec& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.lod == b.lod &&
         a.quantization == b.quantization;
}

// Where shards repeat a name, loaders take the last one's tensor.
void KeepLastOfEachName(const Manifest& manifest,
                        std::vector<uint32_t>& blobs) {
  const auto name_of = [&](uint32_t blob) -> std::string_view {
    return manifest.blobs[blob].spec.name;
  };
  absl::flat_hash_map<std::string_view, uint32_t> last;
  for (const uint32_t blob : blobs) last[name_of(blob)] = blob;
  std::erase_if(blobs,
                [&](uint32_t blob) { return last[name_of(blob)] != blob; });
}

}  // namespace

absl::StatusOr<uint64_t> VersionBuilder::MemoryNeeded(Store& store,
                                                      const UploadRow& upload) {
  return store.catalog().Query([&](Transaction& txn) {
    const uint64_t pieces = CountPieces(txn, upload.id);
    const auto [names, records] = SizesOfParts(txn, upload.id);
    // A varint can grow eightfold, and is in memory twice. A name only has
    // copies.
    return upload.part_count * kMemoryPerPart + pieces * kMemoryPerPiece +
           names * 4 + (records - std::min(records, names)) * 16;
  });
}

VersionBuilder::VersionBuilder(Store& store, UploadRow upload,
                               CancelCheck cancel_check)
    : store_(store),
      upload_(std::move(upload)),
      cancel_check_(std::move(cancel_check)),
      chunks_(store),
      batch_(store, upload_, ChunkBatch::Intake::kDecoded) {}

absl::Status VersionBuilder::Load() {
  TK_RETURN_IF_ERROR(UseUpload(store_, upload_.token).status());
  TK_RETURN_IF_ERROR(
      store_.catalog().Read([&](Transaction& txn) { return ReadParts(txn); }));
  if (parts_.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a version needs at least one blob or file");
  }
  for (const Staged& staged : parts_) {
    absl::Status complete;
    ForEachGap(
        staged.pieces, staged.part.size, [&](uint64_t start, uint64_t end) {
          if (!complete.ok()) return;
          complete =
              Error(Reason::kUploadIncomplete,
                    "{} is incomplete: bytes {} to {} of {} were not written",
                    staged.part.Label(), start, end, staged.part.size);
        });
    TK_RETURN_IF_ERROR(complete);
    if (staged.part.file) files_.push_back(&staged);
  }
  for (const Staged& staged : parts_) {
    TK_RETURN_IF_ERROR(cancel_check_());
    TK_RETURN_IF_ERROR(Open(staged)->CheckOverlaps());
  }
  std::ranges::sort(files_, [](const Staged* a, const Staged* b) {
    return a->part.file->path() < b->part.file->path();
  });
  places_.resize(files_.size());
  TK_RETURN_IF_ERROR(AddDirectBlobs());
  first_blobs_.push_back(manifest_.blobs.size());
  return absl::OkStatus();
}

Source& VersionBuilder::BeginFile() {
  const size_t file = manifest_.files.size();
  // A decoder reads at least the start of each file.
  if (file % kFilesReadAhead == 0 && chunks_.is_remote()) {
    std::vector<ChunkRef> starts;
    for (const Staged* next : std::span(files_).subspan(
             file, std::min(kFilesReadAhead, files_.size() - file))) {
      if (!next->pieces.empty()) starts.push_back(next->pieces.front().chunk);
    }
    // A lone start comes with the rest of its file, in one request.
    if (starts.size() > 1)
      chunks_.Expect(upload_.space(), starts, ChunkForm::kPlain);
  }
  current_ = OpenFile(file);
  return *current_;
}

absl::Status VersionBuilder::AddInPlace(BlobSpec spec, size_t file,
                                        std::span<const FileRange> ranges) {
  StagedPart other(chunks_, upload_.space(), files_[file]->part,
                   files_[file]->pieces);
  // The current one may still hold the piece that is needed.
  StagedPart& part = file == manifest_.files.size() ? *current_ : other;
  const auto blob = static_cast<uint32_t>(manifest_.blobs.size());
  std::vector<uint64_t> ends;
  ends.reserve(ranges.size());
  uint64_t size = 0;
  for (const FileRange& range : ranges) {
    if (range.offset > part.size() || range.size > part.size() - range.offset) {
      return Error(Reason::kDamagedFile, "blob {} runs past the end of {}",
                   Quote(spec.name), Quote(this->file(file).path()));
    }
    if (range.size > 0) places_[file].push_back({range, blob, size});
    ends.push_back(size += range.size);
  }
  if (size != spec.bytes)
    return absl::InternalError("a blob's ranges do not add up to its size");
  ChainSource joined(ends, [&](size_t index) {
    return ChainSource::Link{std::make_unique<RangeSource>(
        part, ranges[index].offset, ranges[index].size)};
  });
  const auto find = [&](uint64_t offset,
                        uint64_t count) -> std::optional<ChunkRef> {
    const size_t index = std::ranges::upper_bound(ends, offset) - ends.begin();
    if (offset + count > ends[index]) return std::nullopt;
    return part.FindPiece(ranges[index].end() - (ends[index] - offset), count);
  };
  TK_ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks,
                      CutBlob(joined, spec, find));
  return AddBlob(std::move(spec), std::move(chunks));
}

absl::Status VersionBuilder::AddConverted(BlobSpec spec, Source& bytes) {
  TK_ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks, Copy(spec, bytes));
  return AddBlob(std::move(spec), std::move(chunks));
}

absl::StatusOr<Tile> VersionBuilder::CutTile(DType dtype, Box box, size_t file,
                                             uint64_t offset) {
  const std::unique_ptr<StagedPart> part = OpenFile(file);
  TK_ASSIGN_OR_RETURN(const uint64_t size, ByteSize(dtype, box.shape));
  if (offset > part->size() || size > part->size() - offset) {
    return Error(Reason::kDamagedFile, "a tile runs past the end of {}",
                 Quote(this->file(file).path()));
  }
  places_[file].push_back({{offset, size}});
  TK_ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks,
                      Cut(*part, {offset, size}, ChunkBytes(dtype),
                          std::bind_front(&StagedPart::FindPiece, part.get())));
  return Tile{std::move(box), std::move(chunks)};
}

absl::StatusOr<Tile> VersionBuilder::CopyTile(DType dtype, Box box,
                                              Source& bytes) {
  TK_ASSIGN_OR_RETURN(const BlobSpec spec,
                      BlobSpec::ForTensor("", dtype, box.shape));
  TK_ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks, Copy(spec, bytes));
  return Tile{std::move(box), std::move(chunks)};
}

absl::Status VersionBuilder::AddTiled(BlobSpec spec, std::vector<Tile> tiles) {
  if (manifest_.blobs.size() >= kMaxPartsPerVersion) {
    return Error(Reason::kLimitExceeded, "a version has at most {} blobs",
                 kMaxPartsPerVersion);
  }
  return FinishTiling(manifest_.blobs.emplace_back(
      BlobEntry{std::move(spec), std::move(tiles)}));
}

absl::Status VersionBuilder::EndFile(std::string format, std::string notice) {
  manifest_.files.push_back({file(manifest_.files.size()).path(),
                             current_->size(), std::move(format),
                             std::move(notice)});
  first_blobs_.push_back(manifest_.blobs.size());
  current_.reset();
  return cancel_check_();
}

std::vector<std::string_view> VersionBuilder::BlobNames(size_t file) const {
  std::vector<std::string_view> names;
  for (uint32_t blob = first_blobs_[file]; blob < first_blobs_[file + 1];
       ++blob) {
    names.emplace_back(manifest_.blobs[blob].spec.name);
  }
  return names;
}

void VersionBuilder::AddSet(std::string name, std::string format,
                            Metadata metadata, std::span<const size_t> files,
                            std::span<const size_t> data_files) {
  SetEntry set{std::move(name), std::move(format), std::move(metadata)};
  for (const size_t file : files) {
    set.files.push_back(file);
    for (uint32_t blob = first_blobs_[file]; blob < first_blobs_[file + 1];
         ++blob) {
      set.blobs.push_back(blob);
    }
  }
  // One file never has a name twice.
  if (files.size() > 1) KeepLastOfEachName(manifest_, set.blobs);
  for (const size_t file : data_files) {
    set.files.push_back(file);
    if (FileEntry& entry = manifest_.files[file]; entry.format.empty()) {
      entry.format = set.format;
      entry.notice.clear();
    }
  }
  manifest_.sets.push_back(std::move(set));
}

void VersionBuilder::AddNotice(size_t file, std::string_view notice) {
  std::string& all = manifest_.files[file].notice;
  all.append(all.empty() ? "" : "; ").append(notice);
}

std::unique_ptr<StagedPart> VersionBuilder::Open(const Staged& staged) {
  return std::make_unique<StagedPart>(chunks_, upload_.space(), staged.part,
                                      staged.pieces);
}

absl::Status VersionBuilder::ReadParts(Transaction& txn) {
  // Another commit of this upload may just have finished, and dropped its
  // parts.
  TK_ASSIGN_OR_RETURN(const UploadRow now, FindUpload(txn, upload_.token));
  if (now.result) return AlreadyCommitted(upload_.token);
  parts_.clear();
  parts_.reserve(upload_.part_count);
  TK_RETURN_IF_ERROR(ForEachPart(txn, upload_.id, 0, kNever, [&](Part part) {
    parts_.push_back({std::move(part)});
  }));
  // Parts are numbered from 0, with no gap.
  ForEachPiece(txn, upload_.id, 0, std::ssize(parts_),
               [&](const PartPiece& one) {
                 parts_[one.part].pieces.push_back(one.piece);
               });
  return absl::OkStatus();
}

absl::Status VersionBuilder::AddDirectBlobs() {
  SetEntry set{.name = std::string(kDirectSet)};
  absl::flat_hash_map<std::string_view, uint32_t> by_name;
  manifest_.blobs.reserve(parts_.size() - files_.size());
  for (const Staged& staged : parts_) {
    const Part& part = staged.part;
    if (part.file) continue;
    const auto [known, fresh] =
        by_name.try_emplace(part.blob.name, manifest_.blobs.size());
    if (fresh) {
      set.blobs.push_back(known->second);
      manifest_.blobs.push_back({part.blob});
    }
    BlobEntry& blob = manifest_.blobs[known->second];
    if (!fresh && (!blob.spec.is_dense() || !part.blob.is_dense() ||
                   !SameTensor(blob.spec, part.blob))) {
      return Error(Reason::kConflictingWrites,
                   "the tiles of blob {} disagree on what it is: {} and {}",
                   Quote(part.blob.name), blob.spec.TypeText(),
                   part.blob.TypeText());
    }
    const std::unique_ptr<StagedPart> bytes = Open(staged);
    TK_ASSIGN_OR_RETURN(
        std::vector<ChunkRef> chunks,
        CutBlob(*bytes, part.blob,
                std::bind_front(&StagedPart::FindPiece, bytes.get())));
    blob.tiles.push_back({part.tile, std::move(chunks)});
  }
  for (BlobEntry& blob : manifest_.blobs) {
    TK_RETURN_IF_ERROR(FinishTiling(blob));
  }
  if (!set.blobs.empty()) manifest_.sets.push_back(std::move(set));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ChunkRef>> VersionBuilder::Cut(Source& bytes,
                                                          FileRange range,
                                                          uint32_t chunk_bytes,
                                                          PieceFinder find) {
  NewChunks cut;
  for (uint64_t offset = range.offset; offset < range.end();
       offset += chunk_bytes) {
    const size_t count = std::min<uint64_t>(chunk_bytes, range.end() - offset);
    if (const std::optional<ChunkRef> piece = find(offset, count)) {
      TK_RETURN_IF_ERROR(Keep(cut));
      cut.refs.push_back(*piece);
    } else {
      TK_ASSIGN_OR_RETURN(cut.waiting.emplace_back(),
                          CopyRange(bytes, offset, count));
      if (cut.waiting.size() == kMaxSha256Lanes) TK_RETURN_IF_ERROR(Keep(cut));
    }
  }
  TK_RETURN_IF_ERROR(Keep(cut));
  return std::move(cut.refs);
}

absl::StatusOr<std::vector<ChunkRef>> VersionBuilder::CutBlob(
    Source& bytes, const BlobSpec& spec, PieceFinder find) {
  StringsChecker strings(spec);
  for (uint64_t done = 0; strings.wants_more() && done < bytes.size();) {
    TK_ASSIGN_OR_RETURN(const Bytes some, bytes.ReadAt(done));
    strings.Feed(some.view());
    done += some.size();
  }
  TK_RETURN_IF_ERROR(strings.Finish());
  return Cut(bytes, {0, bytes.size()}, ChunkBytes(spec.dtype), find);
}

absl::StatusOr<std::vector<ChunkRef>> VersionBuilder::Copy(const BlobSpec& spec,
                                                           Source& bytes) {
  NewChunks cut;
  StringsChecker strings(spec);
  const uint64_t chunk_bytes = ChunkBytes(spec.dtype);
  for (uint64_t offset = 0; offset < spec.bytes; offset += chunk_bytes) {
    TK_ASSIGN_OR_RETURN(
        cut.waiting.emplace_back(),
        CopyRange(bytes, offset, std::min(chunk_bytes, spec.bytes - offset)));
    strings.Feed(cut.waiting.back().view());
    if (cut.waiting.size() == kMaxSha256Lanes) TK_RETURN_IF_ERROR(Keep(cut));
  }
  TK_RETURN_IF_ERROR(strings.Finish());
  TK_RETURN_IF_ERROR(Keep(cut));
  return std::move(cut.refs);
}

absl::Status VersionBuilder::Keep(NewChunks& cut) {
  if (cut.waiting.empty()) return absl::OkStatus();
  TK_RETURN_IF_ERROR(cancel_check_());
  std::vector<Bytes> chunks = std::exchange(cut.waiting, {});
  const std::vector<ChunkRef> refs = ChunkRef::OfEach(chunks);
  for (size_t i = 0; i < refs.size(); ++i) {
    TK_RETURN_IF_ERROR(batch_.Add(upload_.space(), refs[i],
                                  std::move(chunks[i]),
                                  /*more_follow=*/i + 1 < refs.size()));
    if (batch_.full()) TK_RETURN_IF_ERROR(batch_.Commit());
  }
  cut.refs.insert(cut.refs.end(), refs.begin(), refs.end());
  return absl::OkStatus();
}

absl::Status VersionBuilder::AddBlob(BlobSpec spec,
                                     std::vector<ChunkRef> chunks) {
  std::vector<Tile> tiles;
  tiles.push_back({Box::Whole(spec.shape), std::move(chunks)});
  return AddTiled(std::move(spec), std::move(tiles));
}

}  // namespace tensorkeep
