#include "tensorkeep/server/bulk_reads.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/file_view.h"
#include "tensorkeep/server/selection.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {
namespace {

// A message takes pieces until it has this much, so it stays under twice that.
constexpr size_t kMessageBytes = kMaxChunkBytes - 8 * kKiB;
constexpr size_t kPieceOverheadBytes = 128;

struct ByteRange {
  uint64_t offset = 0;
  std::optional<uint64_t> size;

  template <typename Selector>
  static ByteRange Of(const Selector& selector) {
    return {selector.offset(), selector.has_size()
                                   ? std::optional(selector.size())
                                   : std::nullopt};
  }
};

// Sends a range of each of a list of sources.
template <typename Response>
class PieceProducer : public Producer {
 public:
  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& pieces) final {
    if (version_) {
      *static_cast<Response&>(head).mutable_version() =
          *std::exchange(version_, {});
    }
    for (size_t size = 0; size < kMessageBytes && index_ < ranges_.size();) {
      OutPiece& piece = pieces.emplace_back();
      TK_RETURN_IF_ERROR(Fill(piece));
      size +=
          piece.data.size() + piece.header.ByteSizeLong() + kPieceOverheadBytes;
    }
    return index_ < ranges_.size() ? Step::kMore : Step::kLast;
  }

 protected:
  PieceProducer(v1::Version version, std::vector<ByteRange> ranges)
      : version_(std::move(version)), ranges_(std::move(ranges)) {}

 private:
  // Also says in `first` what the source is.
  virtual absl::StatusOr<std::unique_ptr<Source>> Open(size_t index,
                                                       v1::Piece& first) = 0;

  absl::Status Fill(OutPiece& piece) {
    if (source_ == nullptr) {
      TK_ASSIGN_OR_RETURN(source_, Open(index_, piece.header));
      const ByteRange& range = ranges_[index_];
      if (range.offset > source_->size()) {
        return Error(Reason::kInvalidRequest,
                     "offset {} is past the {} bytes of {}", range.offset,
                     source_->size(),
                     Quote(piece.header.has_file() ? piece.header.file()
                                                   : piece.header.blob()));
      }
      offset_ = range.offset;
      end_ = offset_ + std::min(range.size.value_or(source_->size()),
                                source_->size() - offset_);
    }
    if (offset_ < end_) {
      TK_ASSIGN_OR_RETURN(const Bytes bytes, source_->ReadAt(offset_));
      piece.data =
          bytes.Sub(0, std::min<uint64_t>(end_ - offset_, kMaxChunkBytes));
    }
    const std::optional<uint64_t> checksum = piece.data.checksum();
    piece.header.set_xxh3(checksum ? *checksum : Checksum(piece.data.view()));
    piece.header.set_selector(index_);
    piece.header.set_offset(offset_);
    offset_ += piece.data.size();
    if (offset_ == end_) {
      source_.reset();
      ++index_;
    }
    return absl::OkStatus();
  }

  std::optional<v1::Version> version_;
  const std::vector<ByteRange> ranges_;
  size_t index_ = 0;
  std::unique_ptr<Source> source_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
};

class BlobProducer final : public PieceProducer<v1::ReadBlobsResponse> {
 public:
  BlobProducer(Residency::Opened opened, std::vector<Selected> blobs,
               std::vector<ByteRange> ranges)
      : PieceProducer(std::move(opened.version), std::move(ranges)),
        reader_(std::move(opened.reader)),
        blobs_(std::move(blobs)) {}

 private:
  absl::StatusOr<std::unique_ptr<Source>> Open(size_t index,
                                               v1::Piece& first) override {
    const Selected& blob = blobs_[index];
    BlobSpec spec = blob.Spec();
    spec.lod.clear();
    spec.quantization.reset();
    first.set_blob(spec.name);
    ToProto(spec, first.mutable_spec());
    return reader_->OpenBlob(*blob.blob, blob.box);
  }

  const std::unique_ptr<VersionReader> reader_;
  const std::vector<Selected> blobs_;
};

class FileProducer final : public PieceProducer<v1::ReadFilesResponse> {
 public:
  FileProducer(Residency::Opened opened, std::shared_ptr<const FileView> view,
               std::vector<const FileView::File*> files,
               std::vector<ByteRange> ranges)
      : PieceProducer(std::move(opened.version), std::move(ranges)),
        reader_(std::move(opened.reader)),
        view_(std::move(view)),
        files_(std::move(files)) {}

 private:
  absl::StatusOr<std::unique_ptr<Source>> Open(size_t index,
                                               v1::Piece& first) override {
    first.set_file(files_[index]->info.path());
    return view_->Open(*files_[index], *reader_);
  }

  const std::unique_ptr<VersionReader> reader_;
  const std::shared_ptr<const FileView> view_;
  const std::vector<const FileView::File*> files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Producer>> ReadBlobs(
    Residency& residency, const v1::ReadBlobsRequest& request) {
  TK_ASSIGN_OR_RETURN(Residency::Opened opened, residency.Open(request.ref()));
  const Snapshot& snapshot = opened.reader->snapshot();
  TK_ASSIGN_OR_RETURN(const SetEntry* set, snapshot.FindSet(request.set()));
  const std::vector<std::string> globs(request.globs().begin(),
                                       request.globs().end());
  TK_ASSIGN_OR_RETURN(std::vector<Selected> blobs,
                      Select(snapshot, *set, request.blobs(), globs));
  std::vector<ByteRange> ranges;
  for (const v1::BlobSelector& selector : request.blobs()) {
    ranges.push_back(ByteRange::Of(selector));
  }
  ranges.resize(blobs.size());
  return std::make_unique<BlobProducer>(std::move(opened), std::move(blobs),
                                        std::move(ranges));
}

absl::StatusOr<std::unique_ptr<Producer>> ReadFiles(
    Residency& residency, FileViews& views,
    const v1::ReadFilesRequest& request) {
  TK_ASSIGN_OR_RETURN(Residency::Opened opened, residency.Open(request.ref()));
  TK_ASSIGN_OR_RETURN(auto view, views.Get(*opened.reader, request.view()));
  std::vector<const FileView::File*> files;
  std::vector<ByteRange> ranges;
  for (const v1::FileSelector& selector : request.files()) {
    TK_ASSIGN_OR_RETURN(files.emplace_back(), view->Find(selector.path()));
    ranges.push_back(ByteRange::Of(selector));
  }
  if (files.empty()) {
    for (const FileView::File& file : view->files()) files.push_back(&file);
    ranges.resize(files.size());
  }
  return std::make_unique<FileProducer>(std::move(opened), std::move(view),
                                        std::move(files), std::move(ranges));
}

}  // namespace tensorkeep
