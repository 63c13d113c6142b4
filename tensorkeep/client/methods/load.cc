// The methods of Client that read into memory, or into a Writer.

#include <algorithm>
#include <iterator>
#include <utility>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/contents.h"
#include "tensorkeep/client/transfer/destinations.h"
#include "tensorkeep/client/transfer/download.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/tensor/device/placement.h"

namespace tensorkeep::client {
namespace {

// Above this, a second round trip costs less than protobuf's copies.
constexpr size_t kMaxUnaryTargetBytes = 512 * kKiB;

// Host buffers up to this size are allocated during the transfer. Larger ones
// are allocated before it: that is cheap, since their pages are faulted in
// lazily, and a lack of memory then fails early.
constexpr size_t kMaxLateBytes = 2 * kMiB;

// Gets one blob in one call, with its description if `describe`. Returns its
// spec, and leaves its verified bytes in `response`; or returns nullopt if it
// must be streamed from the response's version.
absl::StatusOr<std::optional<BlobSpec>> GetSmall(
    Operation& operation, std::string_view ref, const ReadOptions& options,
    const Selector& selector, bool describe, v1::GetResponse& response) {
  auto request = RequestFor<v1::GetRequest>(ref);
  request.set_set(options.set);
  request.set_dtype(options.dtype);
  *request.add_blobs() = ProtoOf(selector);
  request.set_allow_too_large(true);
  request.set_describe(describe);
  TK_RETURN_IF_ERROR(Call(operation, "Get", request, response));

  if (response.too_large() || response.has_description() != describe)
    return std::nullopt;
  if (response.blobs_size() != 1) return BadAnswer("did not send one blob");
  const v1::Blob& blob = response.blobs(0);
  // Damaged bytes are fetched again as a stream, which limits its attempts.
  if (Checksum(blob.data()) != blob.xxh3()) return std::nullopt;
  return FromProto(blob.spec(), blob.data().size());
}

std::string RefToStream(const v1::GetResponse& response) {
  return Plain<Version>(response.version()).ReadRef();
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

absl::Status DownloadInto(Operation& operation, const Manifest& manifest,
                          std::span<const Selector> selectors,
                          const std::string& dtype, Destinations& out) {
  TK_RETURN_IF_ERROR(DownloadBlobs(
      operation, manifest, selectors, dtype, Order::kAny,
      [&](size_t part, uint64_t offset, Fragments data) {
        return out.Write(part, offset, data);
      },
      &out));
  return out.Finish();
}

absl::StatusOr<Buffer> AllocateFor(const BlobSpec& spec, Device& device,
                                   DeviceChoice& choice) {
  absl::StatusOr<Buffer> buffer =
      About("blob", spec.name, device.Allocate(spec.bytes));
  if (buffer.ok() || choice.named() != nullptr || &device == &HostDevice())
    return buffer;
  choice.FallBack(device, buffer.status());
  return HostDevice().Allocate(spec.bytes);
}

absl::StatusOr<Model> LoadModel(Operation& operation, std::string_view ref,
                                const ReadOptions& options,
                                std::span<const Selector> selectors,
                                DeviceChoice& choice) {
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      FetchManifest(operation, ref, options, selectors));
  TK_RETURN_IF_ERROR(CheckHasBlobs(manifest));
  std::vector<Buffer> buffers(manifest.blobs.size());
  Destinations out;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const BlobSpec& spec = manifest.blobs[i].spec;
    Device& device = choice.For(spec);
    if (&device == &HostDevice() && spec.bytes > 0 &&
        spec.bytes <= kMaxLateBytes) {
      out.AddNew(spec.bytes, buffers[i]);
      continue;
    }
    TK_ASSIGN_OR_RETURN(buffers[i], AllocateFor(spec, device, choice));
    TK_RETURN_IF_ERROR(out.Add(buffers[i].device(), buffers[i].span()));
  }
  TK_RETURN_IF_ERROR(
      DownloadInto(operation, manifest, selectors, options.dtype, out));
  Model model{.version = std::move(manifest.version),
              .metadata = std::move(manifest.metadata),
              .notices = choice.notices()};
  std::ranges::move(manifest.notices, std::back_inserter(model.notices));
  for (size_t i = 0; i < buffers.size(); ++i) {
    TK_ASSIGN_OR_RETURN(
        Blob blob,
        Blob::Create(std::move(manifest.blobs[i].spec), std::move(buffers[i])));
    model.blobs.push_back(std::move(blob));
  }
  return model;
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
  TK_ASSIGN_OR_RETURN(Buffer buffer,
                      AllocateFor(*spec, choice.For(*spec), choice));
  TK_RETURN_IF_ERROR(
      buffer.device().CopyIn(response.blobs(0).data(), buffer.data()));
  Model model;
  if (describe) {
    const v1::Description& description = response.description();
    model = {.version = Plain<Version>(response.version()),
             .metadata = {description.metadata().begin(),
                          description.metadata().end()},
             .notices = choice.notices()};
    std::ranges::copy(description.notices(), std::back_inserter(model.notices));
    operation.SetProgress(
        {.done_bytes = spec->bytes, .total_bytes = spec->bytes});
    TK_RETURN_IF_ERROR(operation.Check());  // It reports the progress.
  }
  TK_ASSIGN_OR_RETURN(Blob blob,
                      Blob::Create(*std::move(spec), std::move(buffer)));
  model.blobs.push_back(std::move(blob));
  return model;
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
