// The methods of Client that read into memory, or into a Writer.

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/methods/loading.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/destinations.h"
#include "tensorkeep/client/transfer/download.h"
#include "tensorkeep/tensor/device/placement.h"

namespace tensorkeep::client {
namespace {

// Above this, a second round trip costs less than protobuf's copies.
constexpr size_t kMaxUnaryTargetBytes = 512 * kKiB;

// Gets one blob in one call, with its description if `describe`. Returns its
// spec, and leaves its verified bytes in `response`; or returns nullopt if it
// must be streamed from the response's version.
absl::StatusOr<std::optional<BlobSpec>> GetSmall(
    Operation& operation, std::string_view ref, const ReadOptions& options,
    const Selector& selector, bool describe, v1::GetResponse& response) {
  const v1::GetRequest request = GetOf(ref, options, selector, describe);
  TK_RETURN_IF_ERROR(Call(operation, "Get", request, response));
  return SpecIn(response, describe);
}

absl::Status CheckFits(const BlobSpec& spec, const Target& target) {
  if (target.dtype) TK_RETURN_IF_ERROR(ExpectDType(spec, *target.dtype));
  if (spec.bytes == target.out.size()) {
    absl::Status status =
        target.device->CheckRange(target.out.data(), spec.bytes);
    if (status.ok() && spec.bytes > 0)
      status = target.device->CheckWritable(target.out.data());
    return About("the buffer for blob", spec.name, status);
  }
  return Error(Reason::kTypeMismatch,
               "blob {} is {} and takes {} bytes, but its buffer has {}",
               Quote(spec.name), spec.TypeText(), spec.bytes,
               target.out.size());
}

// As LoadModel, for one blob, which takes a single call if it is small. Unless
// `describe`, the result may have nothing but the blob.
absl::StatusOr<Model> LoadOne(Operation& operation, std::string_view ref,
                              const ReadOptions& options,
                              const Selector& selector, bool describe,
                              DeviceChoice& choice) {
  v1::GetResponse response;
  TK_ASSIGN_OR_RETURN(
      std::optional<BlobSpec> spec,
      GetSmall(operation, ref, options, selector, describe, response));
  if (!spec) {
    return LoadModel(operation, RefToStream(response), options, {&selector, 1},
                     choice);
  }
  if (describe) {
    operation.SetProgress(
        {.done_bytes = spec->bytes, .total_bytes = spec->bytes});
    TK_RETURN_IF_ERROR(operation.Check());  // It reports the progress.
  }
  return ModelOf(response, *std::move(spec), choice);
}

absl::StatusOr<Manifest> LoadTargets(Operation& operation, std::string_view ref,
                                     const ReadOptions& options,
                                     std::span<const Target> targets) {
  std::vector<Selector> selectors;
  selectors.reserve(targets.size());
  for (const Target& target : targets) selectors.push_back(target.selector);
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      FetchManifest(operation, ref, options, selectors));
  manifest.blobs.resize(targets.size());  // No selector means all of them.
  Destinations out(options.held);
  for (size_t i = 0; i < targets.size(); ++i) {
    TK_RETURN_IF_ERROR(CheckFits(manifest.blobs[i].spec, targets[i]));
    TK_RETURN_IF_ERROR(out.Add(*targets[i].device, targets[i].out));
  }
  TK_RETURN_IF_ERROR(
      DownloadInto(operation, manifest, selectors, options.dtype, out));
  return manifest;
}

auto SinkInto(const Writer& writer) {
  return [&writer](size_t /*part*/, uint64_t /*offset*/,
                   Fragments data) -> absl::Status {
    for (const std::string_view bytes : data) TK_RETURN_IF_ERROR(writer(bytes));
    return absl::OkStatus();
  };
}

}  // namespace

absl::StatusOr<Blob> Client::GetBlob(std::string_view ref,
                                     const Selector& selector,
                                     const ReadOptions& options) const {
  TK_ASSIGN_OR_RETURN(DeviceChoice choice, DeviceChoice::Parse(options.device));
  Operation operation(*connection_, options.call);
  TK_ASSIGN_OR_RETURN(Model model, LoadOne(operation, ref, options, selector,
                                           /*describe=*/false, choice));
  return std::move(model.blobs.front());
}

absl::StatusOr<Tensor> Client::GetTensor(std::string_view ref,
                                         const Selector& selector,
                                         const ReadOptions& options) const {
  TK_ASSIGN_OR_RETURN(Blob blob, GetBlob(ref, selector, options));
  return Tensor::FromBlob(std::move(blob));
}

absl::StatusOr<BlobSpec> Client::GetIntoTarget(
    std::string_view ref, const Target& target,
    const ReadOptions& options) const {
  Operation operation(*connection_, options.call);
  std::string ref_to_stream;
  if (target.out.size() <= kMaxUnaryTargetBytes) {
    v1::GetResponse response;
    TK_ASSIGN_OR_RETURN(std::optional<BlobSpec> spec,
                        GetSmall(operation, ref, options, target.selector,
                                 /*describe=*/false, response));
    if (spec) {
      TK_RETURN_IF_ERROR(CheckFits(*spec, target));
      TK_RETURN_IF_ERROR(target.device->Synchronize());
      TK_RETURN_IF_ERROR(
          target.device->CopyIn(response.blobs(0).data(), target.out.data()));
      return *std::move(spec);
    }
    ref = ref_to_stream = RefToStream(response);
  }
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      LoadTargets(operation, ref, options, {&target, 1}));
  return std::move(manifest.blobs.front().spec);
}

absl::StatusOr<Model> Client::Load(std::string_view ref,
                                   std::span<const Selector> selectors,
                                   const ReadOptions& options) const {
  TK_ASSIGN_OR_RETURN(DeviceChoice choice, DeviceChoice::Parse(options.device));
  Operation operation(*connection_, options.call);
  if (selectors.size() == 1) {
    return LoadOne(operation, ref, options, selectors.front(),
                   /*describe=*/true, choice);
  }
  return LoadModel(operation, ref, options, selectors, choice);
}

absl::StatusOr<Manifest> Client::LoadInto(std::string_view ref,
                                          std::span<const Target> targets,
                                          const ReadOptions& options) const {
  Operation operation(*connection_, options.call);
  return LoadTargets(operation, ref, options, targets);
}

absl::StatusOr<Manifest> Client::GetManifest(std::string_view ref,
                                             const ReadOptions& options) const {
  Operation operation(*connection_, options.call);
  return FetchManifest(operation, ref, options, {});
}

absl::StatusOr<Streamed> Client::ReadBlob(std::string_view ref,
                                          const Selector& selector,
                                          const Encoding& encoding,
                                          const Writer& writer,
                                          const ReadOptions& options) const {
  Operation operation(*connection_, options.call);
  if (encoding.format.empty()) {
    TK_ASSIGN_OR_RETURN(const Manifest manifest,
                        FetchManifest(operation, ref, options, {&selector, 1}));
    TK_RETURN_IF_ERROR(DownloadBlobs(operation, manifest, {&selector, 1},
                                     options.dtype, Order::kSequential,
                                     SinkInto(writer)));
    return Streamed{manifest.version, manifest.notices};
  }
  v1::Export view = ProtoOf(encoding, options);
  *view.add_blobs() = ProtoOf(selector);
  TK_ASSIGN_OR_RETURN(const Listing listing,
                      FetchListing(operation, ref, view));
  if (listing.files.size() != 1) {
    return Error(Reason::kCannotExport,
                 "as {}, the blob makes {} files instead of one",
                 Quote(encoding.format), listing.files.size());
  }
  TK_RETURN_IF_ERROR(StreamFiles(operation, listing, SinkInto(writer)));
  return Streamed{listing.version, listing.notices};
}

absl::StatusOr<Version> Client::ReadFile(std::string_view ref,
                                         std::string_view path,
                                         const Writer& writer,
                                         const CallOptions& call) const {
  Operation operation(*connection_, call);
  TK_ASSIGN_OR_RETURN(Listing listing, FetchListing(operation, ref, {}));
  std::erase_if(listing.files,
                [&](const FileInfo& file) { return file.path != path; });
  if (listing.files.empty()) {
    return Error(Reason::kFileNotFound, "{} has no file {}",
                 listing.version.ref, Quote(path));
  }
  TK_RETURN_IF_ERROR(StreamFiles(operation, listing, SinkInto(writer)));
  return listing.version;
}

absl::StatusOr<GraphModel> Client::GetGraph(std::string_view ref,
                                            std::string name,
                                            const ReadOptions& options) const {
  TK_ASSIGN_OR_RETURN(const Blob blob,
                      GetBlob(ref, {.name = std::move(name)}, options));
  const BlobSpec& spec = blob.spec();
  if (spec.kind != BlobKind::kGraph) {
    return Error(Reason::kTypeMismatch, "blob {} is {}, not a graph",
                 Quote(spec.name), spec.TypeText());
  }
  return About("blob", spec.name,
               GraphModel::Parse({blob.buffer().data(), blob.buffer().size()}));
}

}  // namespace tensorkeep::client
