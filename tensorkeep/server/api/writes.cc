#include "tensorkeep/server/api/writes.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/committer.h"
#include "tensorkeep/server/api/file_planning.h"
#include "tensorkeep/server/formats/derivation.h"
#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/versions/versions.h"
#include "tensorkeep/tensor/codec/codec.h"

namespace tensorkeep {
namespace {

using BlobInfos = google::protobuf::RepeatedPtrField<v1::BlobInfo>;

constexpr int kMaxPutsPerBatch = 1000;

// At ten bytes each, this many leave room in a message for the paths.
constexpr size_t kMaxSegmentsPerResponse = 200'000;

// Appends `from` to `joined`, folding each continuation into its blob.
absl::Status JoinLod(const BlobInfos& from, BlobInfos& joined) {
  for (const v1::BlobInfo& blob : from) {
    if (!blob.continues_lod()) {
      *joined.Add() = blob;
    } else if (joined.empty()) {
      return Error(
          Reason::kInvalidRequest,
          "a LoD continues a blob that was not declared in the same call");
    } else {
      AppendLod(blob, joined.rbegin()->mutable_spec());
    }
  }
  return absl::OkStatus();
}

class DeclarationConsumer final : public Consumer {
 public:
  DeclarationConsumer(Store& store, Decoder& decoder, DecodeMemory& memory)
      : store_(store), decoder_(decoder), reservation_(memory) {}

  absl::Status Take(const google::protobuf::Message& head,
                    std::span<const InPiece> /*pieces*/) override {
    const absl::Status status =
        Declare(static_cast<const v1::ExtendUploadRequest&>(head));
    if (!status.ok()) pending_.Clear();
    return status;
  }

  absl::Status Finish() override {
    return pending_.blobs().empty() ? absl::OkStatus()
                                    : ExtendUpload(store_, pending_);
  }

 private:
  absl::Status Declare(const v1::ExtendUploadRequest& request) {
    TK_RETURN_IF_ERROR(
        KeepUploadId(request.upload_id(), *pending_.mutable_upload_id()));
    for (const v1::FileSpec& file : request.files()) {
      TK_RETURN_IF_ERROR(decoder_.CheckDeclaration(file));
    }
    for (const v1::BlobInfo& blob : request.blobs()) {
      if (blob.continues_lod()) {
        TK_RETURN_IF_ERROR(reservation_.Grow(3 * blob.SpaceUsedLong()));
      }
    }
    *pending_.mutable_files() = request.files();
    TK_RETURN_IF_ERROR(JoinLod(request.blobs(), *pending_.mutable_blobs()));

    // Keep the last blob back, since the next message may continue its LoD.
    BlobInfos last;
    if (!pending_.blobs().empty()) {
      last.Add(std::move(*pending_.mutable_blobs()->rbegin()));
      pending_.mutable_blobs()->RemoveLast();
    }
    TK_RETURN_IF_ERROR(ExtendUpload(store_, pending_));
    pending_.clear_files();
    *pending_.mutable_blobs() = std::move(last);
    return absl::OkStatus();
  }

  Store& store_;
  Decoder& decoder_;
  DecodeMemory::Reservation reservation_;
  v1::ExtendUploadRequest pending_;
};

// The store would refuse a mistyped one too, but would call it a parent.
absl::Status CheckBase(Store& store, const std::string& ref,
                       const v1::WriteOptions& options) {
  if (options.base().empty()) return absl::OkStatus();
  TK_RETURN_IF_ERROR(WriteTarget::Parse(ref, options).status());
  return About("base", options.base(),
               ResolveVersion(store, options.base()).status());
}

absl::Status SpendRoom(size_t size, uint64_t& room) {
  if (size > kMaxChunkBytes || size > room) {
    return Error(Reason::kInvalidRequest,
                 "a piece that is compressed, or on a tray, stands for at most "
                 "{}; those of one message, for {}",
                 FormatBytes(kMaxChunkBytes), FormatBytes(kMaxPayloadBytes));
  }
  room -= size;
  return absl::OkStatus();
}

// Decompresses a piece, within the `room` that its message has left.
absl::StatusOr<Bytes> Expanded(const InPiece& piece, uint64_t& room) {
  if (piece.header.coding() != v1::CODING_COMPRESSED)
    return Error(Reason::kInvalidRequest,
                 "a written piece is plain or compressed");
  TK_RETURN_IF_ERROR(SpendRoom(piece.header.plain_size(), room));
  TK_ASSIGN_OR_RETURN(const Buffer plain,
                      HostDevice().Allocate(piece.header.plain_size()));
  std::string joined;
  if (codec::Expand(piece.Joined(joined), plain.span()).ok())
    return plain.bytes();
  return Error(Reason::kChecksumMismatch,
               "the compressed piece at offset {} of {} is damaged",
               piece.header.offset(),
               Quote(piece.header.has_file() ? piece.header.file()
                                             : piece.header.blob()));
}

absl::StatusOr<Bytes> FromTray(const ClientTray* tray, const InPiece& piece,
                               uint64_t& room) {
  const v1::Piece& header = piece.header;
  if (!header.has_xxh3() || header.coding() != v1::CODING_UNSPECIFIED ||
      !piece.data.empty())
    return Error(Reason::kInvalidRequest,
                 "a piece on a tray is plain, and has a checksum and no data");
  if (tray == nullptr)
    return Error(Reason::kInterrupted, "the server has no such tray");
  TK_RETURN_IF_ERROR(SpendRoom(header.tray_size(), room));
  return tray->Take(header.tray_offset(), header.tray_size());
}

class PieceConsumer final : public Consumer {
 public:
  PieceConsumer(Store& store, Decoder& decoder, DecodeMemory& memory,
                Trays& trays)
      : store_(store), decoder_(decoder), memory_(memory), trays_(trays) {}

  absl::Status Take(const google::protobuf::Message& head,
                    std::span<const InPiece> pieces) override {
    return Timed([&] {
      return Write(static_cast<const v1::WriteRequest&>(head), pieces);
    });
  }

  absl::Status Finish() override {
    if (writer_ == nullptr) return absl::OkStatus();
    return Timed([&] { return writer_->Finish(); });
  }

  void Answer(google::protobuf::Message& response) const override {
    static_cast<v1::WriteResponse&>(response).set_busy_micros(
        absl::ToInt64Microseconds(busy_));
  }

 private:
  absl::Status Timed(absl::FunctionRef<absl::Status()> work) {
    const absl::Time start = absl::Now();
    absl::Status status = work();
    busy_ += std::max(absl::ZeroDuration(), absl::Now() - start);
    return status;
  }

  absl::Status Write(const v1::WriteRequest& head,
                     std::span<const InPiece> pieces) {
    TK_RETURN_IF_ERROR(KeepUploadId(head.upload_id(), upload_id_));
    if (writer_ == nullptr) {
      TK_ASSIGN_OR_RETURN(writer_,
                          OpenWriter(store_, decoder_, memory_, upload_id_));
    }
    const std::shared_ptr<const ClientTray> tray = trays_.Find(head.tray());
    uint64_t room = kMaxPayloadBytes;
    for (const InPiece& piece : pieces) {
      const bool on_tray = piece.header.tray_size() > 0;
      if (!on_tray && piece.header.coding() == v1::CODING_UNSPECIFIED) {
        TK_RETURN_IF_ERROR(writer_->Write(piece.header, piece.data));
        continue;
      }
      TK_ASSIGN_OR_RETURN(
          const Bytes plain,
          on_tray ? FromTray(tray.get(), piece, room) : Expanded(piece, room));
      TK_RETURN_IF_ERROR(writer_->WriteOwned(piece.header, plain));
    }
    if (tray != nullptr) tray->Release();
    return absl::OkStatus();
  }

  Store& store_;
  Decoder& decoder_;
  DecodeMemory& memory_;
  Trays& trays_;
  std::string upload_id_;
  std::unique_ptr<UploadWriter> writer_;
  absl::Duration busy_;
};

}  // namespace

absl::Status KeepUploadId(const std::string& given, std::string& id) {
  if (id.empty()) id = given;
  if (!id.empty() && (given.empty() || given == id)) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "a stream names one upload, in its first message");
}

absl::StatusOr<v1::PutResponse> Writes::Put(const v1::PutRequest& request,
                                            const Caller& caller) {
  TK_RETURN_IF_ERROR(CheckPut(request));
  TK_ASSIGN_OR_RETURN(v1::PutResponse response, puts_.Put(request, caller));
  AfterPut(request, response);
  return response;
}

absl::StatusOr<v1::BatchPutResponse> Writes::BatchPut(
    const v1::BatchPutRequest& request, const Caller& caller) {
  if (request.puts_size() > kMaxPutsPerBatch) {
    return Error(Reason::kLimitExceeded,
                 "{} puts are above the limit of {} for one batch",
                 request.puts_size(), kMaxPutsPerBatch);
  }
  for (const v1::PutRequest& put : request.puts())
    TK_RETURN_IF_ERROR(CheckPut(put));
  TK_ASSIGN_OR_RETURN(std::vector<v1::PutResponse> responses,
                      PutVersions(store_,
                                  {request.puts().data(),
                                   static_cast<size_t>(request.puts_size())},
                                  caller));
  v1::BatchPutResponse out;
  for (int i = 0; i < request.puts_size(); ++i) {
    AfterPut(request.puts(i), responses[i]);
    *out.add_results() = std::move(responses[i]);
  }
  return out;
}

absl::StatusOr<v1::BeginUploadResponse> Writes::BeginUpload(
    const v1::BeginUploadRequest& request, const Caller& caller) {
  TK_RETURN_IF_ERROR(CheckBase(store_, request.ref(), request.options()));
  uint64_t size = 0;
  for (const v1::BlobInfo& blob : request.blobs()) {
    if (request.options().device().empty() || blob.has_tile() ||
        blob.continues_lod()) {
      continue;
    }
    TK_ASSIGN_OR_RETURN(const BlobSpec spec, FromProto(blob.spec()));
    size += spec.bytes;
  }
  if (request.blobs().empty())
    size = decoder_.GuessPrimaryBytes(request.files());
  // A single file is meant to be the weight set, whatever its name.
  if (size == 0 && request.files_size() == 1) size = request.files(0).size();
  if (request.options().has_derive_from()) {
    const v1::Derivation& from = request.options().derive_from();
    TK_ASSIGN_OR_RETURN(const auto base, LoadBase(store_, request.ref(), from));
    TK_ASSIGN_OR_RETURN(const SetEntry* set, base->FindSet(from.set()));
    size = base->manifest().SizeOf(*set);
  }
  TK_RETURN_IF_ERROR(
      residency_.CheckPlacement(request.options().device(), size));
  for (const v1::FileSpec& file : request.files()) {
    TK_RETURN_IF_ERROR(decoder_.CheckDeclaration(file));
  }

  v1::BeginUploadRequest joined = request;
  joined.clear_blobs();
  TK_RETURN_IF_ERROR(JoinLod(request.blobs(), *joined.mutable_blobs()));
  return tensorkeep::BeginUpload(store_, joined, caller);
}

std::unique_ptr<Consumer> Writes::ExtendUpload() {
  return std::make_unique<DeclarationConsumer>(store_, decoder_, memory_);
}

absl::StatusOr<v1::PlanFilesResponse> Writes::PlanFiles(
    const v1::PlanFilesRequest& request) {
  TK_ASSIGN_OR_RETURN(const auto writer, OpenWriter(store_, decoder_, memory_,
                                                    request.upload_id()));
  v1::PlanFilesResponse response;
  size_t segments = 0;
  for (const v1::FileHead& head : request.heads()) {
    v1::FilePlan& out = *response.add_plans();
    out.set_path(head.path());
    TK_ASSIGN_OR_RETURN(HeadPlan plan, PlanFile(*writer, decoder_, head, out));
    // Omit a plan that does not fit. The server still cuts by the saved one.
    if (segments + plan.cuts.segments().size() > kMaxSegmentsPerResponse)
      plan.cuts = CutPlan(plan.cuts.size());
    segments += plan.cuts.segments().size();
    out.set_head_size_needed(plan.head_bytes_needed);
    for (const CutPlan::Segment& segment : plan.cuts.segments()) {
      out.add_ends(segment.end);
      out.add_chunk_sizes(segment.chunk_bytes);
    }
  }
  return response;
}

std::unique_ptr<Consumer> Writes::Write() {
  return std::make_unique<PieceConsumer>(store_, decoder_, memory_, trays_);
}

absl::Status Writes::CheckPut(const v1::PutRequest& request) {
  if (request.options().has_derive_from()) {
    return Error(Reason::kInvalidRequest,
                 "a version is derived by an upload, not by a put");
  }
  uint64_t size = 0;
  for (const v1::Blob& blob : request.blobs()) size += blob.data().size();
  return residency_.CheckPlacement(request.options().device(), size);
}

void Writes::AfterPut(const v1::PutRequest& request,
                      v1::PutResponse& response) {
  AfterWrite(residency_, request.options(), response.version(),
             response.deleted_versions(), absl::OkStatus,
             *response.mutable_notices());
}

}  // namespace tensorkeep
