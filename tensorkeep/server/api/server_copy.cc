#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <optional>
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/api/writes.h"
#include "tensorkeep/storage/ingest/imports.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/ingest/write_pipeline.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr size_t kChunksPerListMessage = 16'384;
constexpr int kMaxChunksPerRead = 4096;

class ExportProducer final : public Producer {
 public:
  ExportProducer(v1::GetDetailsResponse details, const Manifest& manifest,
                 std::unique_ptr<DecodeMemory::Reservation> memory)
      : memory_(std::move(memory)),
        details_(std::move(details)),
        encoded_(EncodeManifest(manifest)) {
    manifest.ForEachChunk(
        [&](const ChunkRef& chunk) { chunks_.push_back(chunk); });
    chunks_left_ = chunks_;
  }

  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    auto& out = static_cast<v1::ExportVersionResponse&>(head);
    if (bytes_left_.size() == encoded_.size()) {
      *out.mutable_version() = details_.version();
      *out.mutable_annotations() = details_.annotations();
    }
    out.set_manifest(std::string(bytes_left_.substr(0, kMiB)));
    bytes_left_.remove_prefix(out.manifest().size());
    const size_t count = std::min(chunks_left_.size(), kChunksPerListMessage);
    for (const ChunkRef& ref : chunks_left_.first(count)) {
      v1::Chunk& chunk = *out.add_chunks();
      chunk.set_sha256(std::string(ref.hash.bytes()));
      chunk.set_size(ref.size);
    }
    chunks_left_ = chunks_left_.subspan(count);
    return bytes_left_.empty() && chunks_left_.empty() ? Step::kLast
                                                       : Step::kMore;
  }

 private:
  const std::unique_ptr<DecodeMemory::Reservation> memory_;
  const v1::GetDetailsResponse details_;
  const std::string encoded_;
  std::vector<ChunkRef> chunks_;
  std::string_view bytes_left_ = encoded_;
  std::span<const ChunkRef> chunks_left_;
};

class ChunkProducer final : public Producer {
 public:
  ChunkProducer(std::unique_ptr<VersionReader> reader,
                std::vector<ChunkRef> chunks)
      : reader_(std::move(reader)), chunks_(std::move(chunks)) {}

  absl::StatusOr<Step> Next(google::protobuf::Message& /*head*/,
                            std::vector<OutPiece>& pieces) override {
    const auto list = [&](ReadAhead::Window& window) {
      for (const ChunkRef& later : std::span(chunks_).subspan(next_)) {
        if (!window.Add(later)) return;
      }
    };
    for (size_t size = 0; size < kMaxChunkBytes && next_ < chunks_.size();
         size += chunks_[next_++].size) {
      OutPiece& piece = pieces.emplace_back();
      TK_ASSIGN_OR_RETURN(
          piece.data, About("version", reader_->indexed().version().ref(),
                            reader_->ReadChunk(chunks_[next_], this, list)));
      piece.header.set_xxh3(chunks_[next_].checksum);
    }
    return next_ < chunks_.size() ? Step::kMore : Step::kLast;
  }

 private:
  const std::unique_ptr<VersionReader> reader_;
  const std::vector<ChunkRef> chunks_;
  size_t next_ = 0;
};

class ChunkConsumer final : public Consumer {
 public:
  explicit ChunkConsumer(Store& store) : store_(store) {}

  absl::Status Take(const google::protobuf::Message& head,
                    std::span<const InPiece> pieces) override {
    TK_RETURN_IF_ERROR(KeepUploadId(
        static_cast<const v1::WriteChunksRequest&>(head).upload_id(),
        upload_id_));
    if (!pipeline_) {
      TK_ASSIGN_OR_RETURN(upload_, LookUpUpload(store_, upload_id_));
      pipeline_.emplace(store_, upload_);
    }
    for (const InPiece& piece : pieces) {
      TK_ASSIGN_OR_RETURN(Bytes bytes, Checked(piece));
      TK_RETURN_IF_ERROR(pipeline_->Add(std::move(bytes), std::nullopt));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    return pipeline_ ? pipeline_->Flush() : absl::OkStatus();
  }

 private:
  static absl::StatusOr<Bytes> Checked(const InPiece& piece) {
    if (piece.size() == 0 || piece.size() > kMaxChunkBytes) {
      return Error(Reason::kInvalidRequest,
                   "a chunk has from 1 to {} bytes, not {}", kMaxChunkBytes,
                   piece.size());
    }
    TK_ASSIGN_OR_RETURN(const Buffer buffer,
                        HostDevice().Allocate(piece.size()));
    char* at = buffer.data();
    for (const std::string_view fragment : piece.data) {
      at += fragment.copy(at, fragment.size());
    }
    Bytes bytes = buffer.bytes();
    bytes.set_checksum(Checksum(bytes.view()));
    if (piece.header.has_xxh3() && piece.header.xxh3() != bytes.checksum()) {
      return Error(Reason::kChecksumMismatch,
                   "a chunk does not match its checksum");
    }
    return bytes;
  }

  Store& store_;
  std::string upload_id_;
  UploadRow upload_;
  std::optional<WritePipeline> pipeline_;
};

}  // namespace

ProducerOr ExportVersion(Store& store, VersionOpener& opener,
                         DecodeMemory& memory,
                         const v1::ExportVersionRequest& request,
                         const Scope& scope) {
  TK_ASSIGN_OR_RETURN(const OpenedVersion opened, opener.Open(request.ref()));
  const ManifestIndex& indexed = opened.indexed();
  v1::GetDetailsRequest asked;
  asked.set_ref(indexed.version().ReadRef());
  TK_ASSIGN_OR_RETURN(v1::GetDetailsResponse details,
                      GetDetails(store, asked, scope));
  auto reservation = std::make_unique<DecodeMemory::Reservation>(memory);
  // For the encoded manifest and its list of chunks, with room to grow.
  TK_RETURN_IF_ERROR(reservation->Grow(5 * indexed.encoded_bytes()));
  return std::make_unique<ExportProducer>(
      std::move(details), indexed.manifest(), std::move(reservation));
}

ProducerOr ReadChunks(VersionOpener& opener,
                      const v1::ReadChunksRequest& request) {
  if (request.positions_size() > kMaxChunksPerRead) {
    return Error(Reason::kLimitExceeded, "one request reads at most {} chunks",
                 kMaxChunksPerRead);
  }
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, opener.Open(request.ref()));
  const std::span<const ChunkRef* const> all = opened.indexed().chunks();
  std::vector<ChunkRef> chunks;
  uint64_t lowest = 0;
  for (const uint64_t position : request.positions()) {
    if (position < lowest || position >= all.size()) {
      return Error(Reason::kInvalidRequest,
                   "position {} is out of order, or past the chunks of {}",
                   position, Quote(opened.version.ref()));
    }
    chunks.push_back(*all[position]);
    lowest = position + 1;
  }
  return std::make_unique<ChunkProducer>(std::move(opened.reader),
                                         std::move(chunks));
}

std::unique_ptr<Consumer> WriteChunks(Store& store) {
  return std::make_unique<ChunkConsumer>(store);
}

absl::StatusOr<v1::ImportVersionResponse> ImportWithinBudget(
    Store& store, DecodeMemory& memory,
    const v1::ImportVersionRequest& request) {
  DecodeMemory::Reservation reservation(memory);
  return ImportVersion(store, request, reservation.callback());
}

}  // namespace tensorkeep
