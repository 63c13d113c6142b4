// The methods of Client that write from memory.

#include <algorithm>
#include <deque>
#include <set>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/ask.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/upload.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/tensor/device/placement.h"

namespace tensorkeep::client {
namespace {

// With the largest metadata, this still fits one message.
constexpr size_t kMaxUnaryBytes = 2 * kMiB;
constexpr size_t kBlobFramingBytes = 24;
// An idempotency key, and protobuf's tags and lengths.
constexpr size_t kPutFramingBytes = 96;
// The server takes 1,000, but other writes wait for each batch.
constexpr size_t kPutsPerBatch = 500;

// Makes the parts of a write from memory, and owns the specs that it changes.
class PartList {
 public:
  // The writers of one upload leave origins out: they must declare a blob
  // identically, though each may have it on another device.
  enum class Origins : uint8_t { kRecord, kLeaveOut };

  explicit PartList(Origins origins = Origins::kRecord) : origins_(origins) {}

  absl::Status AddBlob(const BlobView& blob) {
    return AddBlob(blob.spec, blob.data, *blob.device,
                   blob.tile ? &*blob.tile : nullptr);
  }

  absl::Status AddBlob(const BlobSpec& spec, std::string_view data,
                       Device& device, const Box* tile = nullptr) {
    TK_RETURN_IF_ERROR(spec.Validate());
    uint64_t bytes = spec.bytes;
    if (tile != nullptr) {
      TK_ASSIGN_OR_RETURN(const BlobSpec part, spec.OfBox(*tile));
      bytes = part.bytes;
    }
    if (bytes != data.size()) {
      return Error(Reason::kInvalidTensor,
                   "blob {} takes {} bytes, but {} were given",
                   Quote(spec.name), bytes, data.size());
    }
    // An uneven sharding leaves some writers with nothing.
    if (bytes == 0 && spec.bytes > 0) return absl::OkStatus();
    if (spec.bytes == 0) tile = nullptr;
    TK_RETURN_IF_ERROR(
        About("blob", spec.name, device.CheckRange(data.data(), data.size())));
    // A kernel that the caller has launched may still be writing the tensor.
    if (synchronized_.insert(&device).second)
      TK_RETURN_IF_ERROR(device.Synchronize());
    const uint32_t chunk_bytes =
        spec.is_tensor() ? ChunkBytes(spec.dtype) : kMaxChunkBytes;
    parts_.push_back({.name = spec.name,
                      .spec = WithOrigin(&spec, device),
                      .cuts = CutPlan(data.size(), chunk_bytes),
                      .data = data,
                      .device = &device,
                      .tile = tile});
    return absl::OkStatus();
  }

  absl::Status AddFile(const FileView& file) {
    TK_RETURN_IF_ERROR(ValidateFilePath(file.path));
    parts_.push_back({.name = file.path,
                      .cuts = CutPlan(file.data.size()),
                      .data = file.data});
    return absl::OkStatus();
  }

  std::span<Part> parts() { return parts_; }

 private:
  const BlobSpec* WithOrigin(const BlobSpec* spec, const Device& device) {
    if (origins_ == Origins::kLeaveOut || !spec->is_tensor() || spec->origin ||
        &device == &HostDevice()) {
      return spec;
    }
    BlobSpec& marked = specs_.emplace_back(*spec);
    marked.origin = OriginOf(device);
    return &marked;
  }

  const Origins origins_;
  std::vector<Part> parts_;
  std::deque<BlobSpec> specs_;
  std::set<const Device*> synchronized_;
};

// Declares the parts. False, with `request` half filled, if they need an
// upload.
bool DeclarePut(std::span<const Part> parts, v1::PutRequest& request) {
  size_t bytes = 0;
  for (const Part& part : parts) {
    if (part.is_file() || part.tile != nullptr) return false;
    v1::Blob* blob = request.add_blobs();
    ToProto(*part.spec, blob->mutable_spec());
    bytes += blob->ByteSizeLong() + part.size() + kBlobFramingBytes;
    if (bytes > kMaxUnaryBytes) return false;
  }
  return true;
}

absl::Status FillPut(std::span<const Part> parts, v1::PutRequest& request) {
  auto blob = request.mutable_blobs()->begin();
  for (const Part& part : parts) {
    std::string& data = *blob->mutable_data();
    data.resize(part.size());
    TK_RETURN_IF_ERROR(part.device->CopyOut(part.data.data(), data));
    (blob++)->set_xxh3(Checksum(data));
  }
  return absl::OkStatus();
}

absl::Status FinishPut(std::string_view ref, std::span<const Part> parts,
                       const WriteOptions& options, v1::PutRequest& request) {
  TK_RETURN_IF_ERROR(FillPut(parts, request));
  request.set_ref(std::string(ref));
  *request.mutable_options() = ProtoOf(options);
  request.set_idempotency_key(NewIdempotencyKey());
  return absl::OkStatus();
}

bool Derives(const WriteOptions& options) {
  return !options.derive_from.empty() || !options.edits.empty();
}

absl::StatusOr<Commit> SaveParts(Connection& connection, std::string_view ref,
                                 std::span<Part> parts,
                                 const WriteOptions& options) {
  TK_RETURN_IF_ERROR(CheckDistinct(parts));
  Operation operation(connection, options.call);
  if (v1::PutRequest request; !Derives(options) && DeclarePut(parts, request)) {
    TK_RETURN_IF_ERROR(ValidateMetadata(options.metadata));
    TK_RETURN_IF_ERROR(FinishPut(ref, parts, options, request));
    v1::PutResponse response;
    TK_RETURN_IF_ERROR(Call(operation, "Put", request, response));
    return Plain<Commit>(response);
  }
  return Upload(operation, ref, parts, {.write = options}, IfCutShort::kAbort);
}

// Values from `first` on: a batch of puts, or one that needs an upload.
struct Stretch {
  size_t first = 0;
  size_t count = 0;
  bool is_batch = false;
};

std::vector<Stretch> SplitIntoStretches(std::span<const NamedValue> values,
                                        std::span<const Part> parts,
                                        const WriteOptions& options) {
  const size_t common_bytes =
      ProtoOf(options).ByteSizeLong() + kPutFramingBytes;
  std::vector<Stretch> stretches;
  size_t batch_bytes = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    v1::PutRequest put;
    const bool small = DeclarePut(parts.subspan(i, 1), put);
    const size_t bytes = common_bytes + values[i].ref.size() +
                         put.ByteSizeLong() + parts[i].size();
    batch_bytes += bytes;
    if (!small || stretches.empty() || !stretches.back().is_batch ||
        stretches.back().count == kPutsPerBatch ||
        batch_bytes > kMaxUnaryBytes) {
      stretches.push_back({.first = i, .is_batch = small});
      batch_bytes = bytes;
    }
    ++stretches.back().count;
  }
  return stretches;
}

absl::Status PutBatch(Operation& operation, std::span<const NamedValue> values,
                      std::span<const Part> parts, const WriteOptions& options,
                      std::span<Commit> commits) {
  v1::BatchPutRequest request;
  for (size_t i = 0; i < values.size(); ++i) {
    v1::PutRequest& put = *request.add_puts();
    DeclarePut(parts.subspan(i, 1), put);
    TK_RETURN_IF_ERROR(
        FinishPut(values[i].ref, parts.subspan(i, 1), options, put));
  }
  v1::BatchPutResponse response;
  TK_RETURN_IF_ERROR(Call(operation, "BatchPut", request, response));
  if (response.results_size() != request.puts_size())
    return BadAnswer("answered other puts than it was asked");
  std::ranges::transform(
      response.results(), commits.begin(),
      [](const v1::PutResponse& result) { return Plain<Commit>(result); });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Commit>> Client::PutMany(
    std::span<const NamedValue> values, const WriteOptions& options) const {
  if (Derives(options))
    return Error(Reason::kInvalidRequest, "only Save can derive a version");
  TK_RETURN_IF_ERROR(ValidateMetadata(options.metadata));
  PartList list;
  absl::flat_hash_set<std::string> models;
  for (const auto& [ref, blob] : values) {
    TK_ASSIGN_OR_RETURN(Ref parsed, ParseWriteRef(ref));
    models.insert(std::move(parsed.model));
    if (blob.tile)
      return Error(Reason::kInvalidRequest, "{} is only a tile", Quote(ref));
    TK_RETURN_IF_ERROR(About("the value of", ref, list.AddBlob(blob)));
  }
  const std::span<Part> parts = list.parts();
  const std::vector<Stretch> stretches =
      SplitIntoStretches(values, parts, options);
  CallOptions call = options.call;
  call.progress = nullptr;  // It would start over with each upload.
  Operation operation(*connection_, call);
  std::vector<Commit> commits(values.size());
  const auto send = [&](size_t job, int /*lane*/) -> absl::Status {
    const auto [first, count, is_batch] = stretches[job];
    if (is_batch) {
      return PutBatch(operation, values.subspan(first, count),
                      parts.subspan(first, count), options,
                      std::span(commits).subspan(first));
    }
    TK_ASSIGN_OR_RETURN(
        commits[first],
        Upload(operation, values[first].ref, parts.subspan(first, 1),
               {.write = options}, IfCutShort::kAbort));
    return absl::OkStatus();
  };
  // The server hashes one batch while it commits another.
  const bool any_order = models.size() == values.size();
  TK_RETURN_IF_ERROR(
      operation.RunJobs(stretches.size(), any_order ? 2 : 1, send));
  return commits;
}

absl::StatusOr<Commit> Client::Save(std::string_view ref,
                                    std::span<const Blob> blobs,
                                    const WriteOptions& options) const {
  PartList list;
  for (const Blob& blob : blobs) {
    const Buffer& buffer = blob.buffer();
    TK_RETURN_IF_ERROR(list.AddBlob(blob.spec(), {buffer.data(), buffer.size()},
                                    buffer.device()));
  }
  return SaveParts(*connection_, ref, list.parts(), options);
}

absl::StatusOr<Commit> Client::Save(std::string_view ref,
                                    std::span<const BlobView> blobs,
                                    std::span<const FileView> files,
                                    const WriteOptions& options) const {
  PartList list;
  for (const BlobView& blob : blobs) TK_RETURN_IF_ERROR(list.AddBlob(blob));
  for (const FileView& file : files) TK_RETURN_IF_ERROR(list.AddFile(file));
  return SaveParts(*connection_, ref, list.parts(), options);
}

absl::StatusOr<std::string> Client::BeginUpload(
    std::string_view ref, const WriteOptions& options) const {
  TK_ASSIGN_OR_RETURN(const auto request, BeginRequest(ref, options));
  return AskFor<std::string>(*connection_, options.call, "BeginUpload", request,
                             &v1::BeginUploadResponse::upload_id);
}

absl::Status Client::WriteUpload(const std::string& id,
                                 std::span<const BlobView> blobs,
                                 const CallOptions& call) const {
  PartList list(PartList::Origins::kLeaveOut);
  for (const BlobView& blob : blobs) TK_RETURN_IF_ERROR(list.AddBlob(blob));
  TK_RETURN_IF_ERROR(CheckDistinct(list.parts()));
  Operation operation(*connection_, call);
  return AddBlobs(operation, id, list.parts());
}

absl::StatusOr<Commit> Client::CommitUpload(const std::string& id,
                                            const CallOptions& call) const {
  Operation operation(*connection_, call);
  return client::CommitUpload(operation, id);
}

absl::StatusOr<Commit> Client::SaveGraph(std::string_view ref, std::string name,
                                         const GraphModel& model,
                                         const WriteOptions& options) const {
  TK_ASSIGN_OR_RETURN(const std::string bytes,
                      About("blob", name, model.Serialize()));
  const BlobView blob{{.name = std::move(name),
                       .kind = BlobKind::kGraph,
                       .bytes = bytes.size(),
                       .type_name = model.framework},
                      bytes};
  return Save(ref, {&blob, 1}, {}, options);
}

}  // namespace tensorkeep::client
