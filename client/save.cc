// The methods of Client that write from memory.

#include <vector>

#include "tensorkeep/client/call.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/messages.h"
#include "tensorkeep/client/upload.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/tensor/digest.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"
#include "tensorkeep/tensor/names.h"

namespace tensorkeep::client {
namespace {

// With the largest metadata, this still fits one message.
constexpr size_t kMaxUnaryBytes = 2 * kMiB;
constexpr size_t kBlobFramingBytes = 24;

absl::StatusOr<Part> PartOf(const BlobSpec& spec, std::string_view data) {
  TK_RETURN_IF_ERROR(spec.Validate());
  if (spec.bytes != data.size()) {
    return Error(Reason::kInvalidTensor,
                 "blob {} takes {} bytes, but {} were given", Quote(spec.name),
                 spec.bytes, data.size());
  }
  const uint32_t chunk_bytes =
      spec.is_tensor() ? ChunkBytes(spec.dtype) : kMaxChunkBytes;
  return Part{.name = spec.name,
              .spec = &spec,
              .cuts = CutPlan(data.size(), chunk_bytes),
              .data = data};
}

// False, with `request` half filled, if the parts need an upload.
bool FillPut(std::span<const Part> parts, v1::PutRequest& request) {
  size_t bytes = 0;
  for (const Part& part : parts) {
    if (part.is_file()) return false;
    v1::Blob* blob = request.add_blobs();
    ToProto(*part.spec, blob->mutable_spec());
    bytes += blob->ByteSizeLong() + part.size() + kBlobFramingBytes;
    if (bytes > kMaxUnaryBytes) return false;
    blob->set_data(part.data.data(), part.data.size());
    blob->set_xxh3(Checksum(blob->data()));
  }
  return true;
}

absl::StatusOr<Commit> SaveParts(Connection& connection, std::string_view ref,
                                 std::span<Part> parts,
                                 const WriteOptions& options) {
  TK_RETURN_IF_ERROR(CheckDistinct(parts));
  Operation operation(connection, options.call);
  if (v1::PutRequest request; FillPut(parts, request)) {
    TK_RETURN_IF_ERROR(ValidateMetadata(options.metadata));
    request.set_ref(std::string(ref));
    *request.mutable_options() = ProtoOf(options);
    request.set_idempotency_key(NewIdempotencyKey());
    v1::PutResponse response;
    TK_RETURN_IF_ERROR(Call(operation, "Put", request, response));
    return Plain(response);
  }
  return Upload(operation, ref, parts, {.write = options});
}

}  // namespace

absl::StatusOr<Commit> Client::Save(std::string_view ref,
                                    std::span<const Blob> blobs,
                                    const WriteOptions& options) const {
  std::vector<Part> parts;
  for (const Blob& blob : blobs) {
    if (!blob.buffer().on_host()) {
      return Error(Reason::kTypeMismatch, "blob {} is on {}, not on the host",
                   Quote(blob.spec().name), blob.buffer().device().name());
    }
    TK_ASSIGN_OR_RETURN(parts.emplace_back(),
                        PartOf(blob.spec(), blob.bytes()));
  }
  return SaveParts(*connection_, ref, parts, options);
}

absl::StatusOr<Commit> Client::Save(std::string_view ref,
                                    std::span<const BlobView> blobs,
                                    std::span<const FileView> files,
                                    const WriteOptions& options) const {
  std::vector<Part> parts;
  for (const BlobView& blob : blobs) {
    TK_ASSIGN_OR_RETURN(parts.emplace_back(), PartOf(blob.spec, blob.data));
  }
  for (const FileView& file : files) {
    TK_RETURN_IF_ERROR(ValidateFilePath(file.path));
    parts.push_back({.name = file.path,
                     .cuts = CutPlan(file.data.size()),
                     .data = file.data});
  }
  return SaveParts(*connection_, ref, parts, options);
}

}  // namespace tensorkeep::client
