#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/api/piece_coder.h"
#include "tensorkeep/server/formats/selection.h"

namespace tensorkeep {
namespace {

// A message takes pieces until it reaches this size, so it stays under 2 MiB.
constexpr size_t kMessageBytes = kMaxChunkBytes - 8 * kKiB;
constexpr size_t kPieceOverheadBytes = 128;
// A message stands for this many times more on a tray, where it would otherwise
// cost as much as its bytes do.
constexpr size_t kTrayMessageFactor = 4;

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

// How the client wants its pieces encoded.
struct Delivery {
  template <typename Request>
  static absl::StatusOr<Delivery> Of(VersionOpener& opener, Trays& trays,
                                     const Request& request,
                                     const v1::Version& wanted) {
    const v1::Transfer& transfer = request.transfer();
    Delivery delivery{.timed = request.has_transfer(),
                      .compress = transfer.compress(),
                      .as_stored = transfer.as_stored(),
                      .sorting = transfer.sorted_deltas()
                                     ? codec::Sorting::kIfSmaller
                                     : codec::Sorting::kNever,
                      .unchanged = !transfer.held_ref().empty(),
                      .tray = trays.Find(transfer.tray())};
    if (transfer.held_ref().empty()) return delivery;
    TK_RETURN_IF_ERROR(Ref::Parse(transfer.held_ref()).status());
    if (auto local = opener.Open(transfer.held_ref());
        local.ok() && local->version.digest() != wanted.digest()) {
      delivery.local = std::move(local->reader);
      delivery.unchanged = false;
    }
    return delivery;
  }

  bool timed = false;
  bool compress = false;
  bool as_stored = false;
  codec::Sorting sorting = codec::Sorting::kNever;
  bool unchanged = false;  // The local copy may be the wanted version itself.
  std::shared_ptr<const ClientTray> tray;
  std::unique_ptr<VersionReader> local;
};

// Streams one byte range of each of a list of blobs or files.
template <typename Response>
class PieceProducer : public Producer {
 public:
  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& pieces) final {
    auto& out = static_cast<Response&>(head);
    const absl::Time start = absl::Now();
    if (version_) *out.mutable_version() = *std::exchange(version_, {});
    for (size_t size = 0; size < kMessageBytes && index_ < ranges_.size();) {
      OutPiece& piece = pieces.emplace_back();
      TK_ASSIGN_OR_RETURN(const size_t plain_size, Fill(piece));
      size +=
          (LayOnTray(piece) ? plain_size / kTrayMessageFactor : plain_size) +
          piece.header.ByteSizeLong() + kPieceOverheadBytes;
    }
    if (delivery_.timed) {
      out.set_busy_micros(absl::ToInt64Microseconds(absl::Now() - start));
    }
    return index_ < ranges_.size() ? Step::kMore : Step::kLast;
  }

 protected:
  PieceProducer(OpenedVersion opened, Delivery delivery,
                std::vector<ByteRange> ranges)
      : version_(std::move(opened.version)),
        reader_(std::move(opened.reader)),
        delivery_(std::move(delivery)),
        ranges_(std::move(ranges)) {}

 private:
  // Opens source `index`, and names it in `first`, the header of its piece.
  virtual absl::StatusOr<Served> Open(size_t index, VersionReader& reader,
                                      v1::Piece& first) = 0;

  // Opens the same source in the client's local copy; fails if it has none.
  virtual absl::StatusOr<Served> OpenLocal(size_t index,
                                           VersionReader& local) = 0;

  absl::Status Begin(v1::Piece& first) {
    TK_ASSIGN_OR_RETURN(Served wanted, Open(index_, *reader_, first));
    coder_.emplace(std::move(wanted), delivery_.compress, delivery_.sorting);
    if (delivery_.unchanged) coder_->AssumeUnchanged();
    if (delivery_.as_stored) coder_->PassOnFrames(*reader_);
    if (delivery_.local != nullptr) {
      absl::StatusOr<Served> local = OpenLocal(index_, *delivery_.local);
      if (local.ok()) coder_->AssumeLocalCopy(*std::move(local));
    }
    const ByteRange& range = ranges_[index_];
    const uint64_t size = coder_->size();
    if (range.offset > size) {
      return Error(Reason::kInvalidRequest,
                   "offset {} is past the {} bytes of {}", range.offset, size,
                   Quote(first.has_file() ? first.file() : first.blob()));
    }
    offset_ = range.offset;
    end_ = offset_ + std::min(range.size.value_or(size), size - offset_);
    return absl::OkStatus();
  }

  // Returns how many plain bytes the piece stands for.
  absl::StatusOr<size_t> Fill(OutPiece& piece) {
    if (!coder_) TK_RETURN_IF_ERROR(Begin(piece.header));
    size_t size = 0;
    if (offset_ < end_) {
      const size_t most = std::min<uint64_t>(end_ - offset_, kMaxChunkBytes);
      TK_ASSIGN_OR_RETURN(size, coder_->Fill(offset_, most, piece));
    } else {
      piece.header.set_xxh3(Checksum(std::string_view()));
    }
    piece.header.set_selector(index_);
    piece.header.set_offset(offset_);
    offset_ += size;
    if (offset_ == end_) {
      coder_.reset();
      ++index_;
    }
    return size;
  }

  bool LayOnTray(OutPiece& piece) {
    if (delivery_.tray == nullptr || piece.data.empty() ||
        !delivery_.tray->Lay(on_tray_, piece.data.view()))
      return false;
    piece.header.set_tray_offset(on_tray_);
    piece.header.set_tray_size(piece.data.size());
    on_tray_ += std::exchange(piece.data, {}).size();
    return true;
  }

  std::optional<v1::Version> version_;
  const std::unique_ptr<VersionReader> reader_;
  const Delivery delivery_;
  const std::vector<ByteRange> ranges_;
  size_t index_ = 0;
  std::optional<PieceCoder> coder_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
  uint64_t on_tray_ = 0;
};

class BlobProducer final : public PieceProducer<v1::ReadBlobsResponse> {
 public:
  BlobProducer(OpenedVersion opened, Delivery delivery, const SetEntry& set,
               std::vector<Selected> blobs, std::vector<ByteRange> ranges)
      : PieceProducer(std::move(opened), std::move(delivery),
                      std::move(ranges)),
        set_(set),
        blobs_(std::move(blobs)) {}

 private:
  static absl::StatusOr<Served> Serve(const Selected& selected,
                                      VersionReader& reader) {
    const BlobEntry& blob = *selected.blob;
    Served served;
    TK_ASSIGN_OR_RETURN(served.source, selected.Open(reader));
    if (blob.spec.is_tensor()) {
      served.element =
          codec::Element::Of(selected.cast.value_or(blob.spec.dtype));
    }
    if (selected.whole()) {
      served.chunk_at = [&blob](uint64_t at) { return ChunkAt(blob, at); };
    }
    return served;
  }

  absl::StatusOr<Served> Open(size_t index, VersionReader& reader,
                              v1::Piece& first) override {
    BlobSpec spec = blobs_[index].Spec();
    spec.lod.clear();
    spec.quantization.reset();
    first.set_blob(spec.name);
    ToProto(spec, first.mutable_spec());
    return Serve(blobs_[index], reader);
  }

  absl::StatusOr<Served> OpenLocal(size_t index,
                                   VersionReader& local) override {
    Selected like = blobs_[index];
    const BlobSpec& spec = like.blob->spec;
    like.blob = local.indexed().FindLike(set_, spec);
    if (like.blob == nullptr || like.blob->spec.shape != spec.shape ||
        like.blob->spec.bytes != spec.bytes) {
      return absl::NotFoundError("");
    }
    return Serve(like, local);
  }

  const SetEntry& set_;
  const std::vector<Selected> blobs_;
};

class FileProducer final : public PieceProducer<v1::ReadFilesResponse> {
 public:
  using View = std::shared_ptr<const VersionFiles>;

  // `local_view` is null unless the client has a local copy.
  FileProducer(OpenedVersion opened, Delivery delivery, View view,
               View local_view, std::vector<const VersionFiles::File*> files,
               std::vector<ByteRange> ranges)
      : PieceProducer(std::move(opened), std::move(delivery),
                      std::move(ranges)),
        view_(std::move(view)),
        local_view_(std::move(local_view)),
        files_(std::move(files)) {}

 private:
  static Served Serve(const VersionFiles& view, const VersionFiles::File& file,
                      VersionReader& reader) {
    Served served{view.Open(file, reader)};
    if (file.stored != nullptr) {
      served.chunk_at = ChunksOf(view.indexed().manifest(), *file.stored);
    }
    return served;
  }

  absl::StatusOr<Served> Open(size_t index, VersionReader& reader,
                              v1::Piece& first) override {
    first.set_file(files_[index]->info.path());
    return Serve(*view_, *files_[index], reader);
  }

  absl::StatusOr<Served> OpenLocal(size_t index,
                                   VersionReader& local) override {
    TK_ASSIGN_OR_RETURN(const VersionFiles::File* like,
                        local_view_->Find(files_[index]->info.path()));
    return Serve(*local_view_, *like, local);
  }

  const View view_;
  const View local_view_;
  const std::vector<const VersionFiles::File*> files_;
};

}  // namespace

ProducerOr ReadBlobs(VersionOpener& opener, Trays& trays,
                     const v1::ReadBlobsRequest& request) {
  TK_ASSIGN_OR_RETURN(
      OpenedVersion opened,
      request.globs().empty()
          ? opener.OpenBlobs(request.ref(), request.set(), request.blobs())
          : opener.OpenSet(request.ref(), request.set()));
  const std::vector<std::string> globs(request.globs().begin(),
                                       request.globs().end());
  TK_ASSIGN_OR_RETURN(std::vector<Selected> blobs,
                      Select(opened.indexed(), *opened.set, request.blobs(),
                             request.dtype(), globs));
  std::vector<ByteRange> ranges;
  for (const v1::BlobSelector& selector : request.blobs()) {
    ranges.push_back(ByteRange::Of(selector));
  }
  ranges.resize(blobs.size());
  TK_ASSIGN_OR_RETURN(Delivery delivery,
                      Delivery::Of(opener, trays, request, opened.version));
  const SetEntry& set = *opened.set;
  return std::make_unique<BlobProducer>(std::move(opened), std::move(delivery),
                                        set, std::move(blobs),
                                        std::move(ranges));
}

ProducerOr ReadFiles(VersionOpener& opener, Trays& trays,
                     VersionFilesCache& views,
                     const v1::ReadFilesRequest& request) {
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, opener.Open(request.ref()));
  TK_ASSIGN_OR_RETURN(auto view, views.Get(*opened.reader, request.view()));
  std::vector<const VersionFiles::File*> files;
  std::vector<ByteRange> ranges;
  for (const v1::FileSelector& selector : request.files()) {
    TK_ASSIGN_OR_RETURN(files.emplace_back(), view->Find(selector.path()));
    ranges.push_back(ByteRange::Of(selector));
  }
  if (files.empty()) {
    for (const VersionFiles::File& file : view->files()) files.push_back(&file);
    ranges.resize(files.size());
  }
  TK_ASSIGN_OR_RETURN(Delivery delivery,
                      Delivery::Of(opener, trays, request, opened.version));
  FileProducer::View local_view;
  if (delivery.local != nullptr) {
    local_view = views.Get(*delivery.local, request.view()).value_or(nullptr);
    if (local_view == nullptr) delivery.local.reset();
  }
  return std::make_unique<FileProducer>(std::move(opened), std::move(delivery),
                                        std::move(view), std::move(local_view),
                                        std::move(files), std::move(ranges));
}

}  // namespace tensorkeep
