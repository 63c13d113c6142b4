#include "tensorkeep/client/methods/loading.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/contents.h"
#include "tensorkeep/client/transfer/download.h"
#include "tensorkeep/rpc/convert.h"

namespace tensorkeep::client {
namespace {

// Host buffers up to this size are allocated during the transfer. Larger ones
// are allocated before it: that is cheap, since their pages are faulted in
// lazily, and a lack of memory then fails early.
constexpr size_t kMaxLateBytes = 2 * kMiB;

absl::StatusOr<Buffer> AllocateFor(const BlobSpec& spec, Device& device,
                                   DeviceChoice& choice) {
  absl::StatusOr<Buffer> buffer =
      About("blob", spec.name, device.Allocate(spec.bytes));
  if (buffer.ok() || choice.named() != nullptr || &device == &HostDevice())
    return buffer;
  choice.FallBack(device, buffer.status());
  return HostDevice().Allocate(spec.bytes);
}

}  // namespace

v1::GetRequest GetOf(std::string_view ref, const ReadOptions& options,
                     const Selector& selector, bool describe) {
  auto request = RequestFor<v1::GetRequest>(ref);
  request.set_set(options.set);
  request.set_dtype(options.dtype);
  *request.add_blobs() = ProtoOf(selector);
  request.set_allow_too_large(true);
  request.set_describe(describe);
  return request;
}

absl::StatusOr<std::optional<BlobSpec>> SpecIn(const v1::GetResponse& response,
                                               bool describe) {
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

absl::StatusOr<Model> ModelOf(const v1::GetResponse& response, BlobSpec spec,
                              DeviceChoice& choice) {
  TK_ASSIGN_OR_RETURN(Buffer buffer,
                      AllocateFor(spec, choice.For(spec), choice));
  TK_RETURN_IF_ERROR(
      buffer.device().CopyIn(response.blobs(0).data(), buffer.data()));
  Model model;
  if (response.has_description()) {
    const v1::Description& description = response.description();
    model = {.version = Plain<Version>(response.version()),
             .metadata = {description.metadata().begin(),
                          description.metadata().end()},
             .notices = choice.notices()};
    std::ranges::copy(description.notices(), std::back_inserter(model.notices));
  }
  TK_ASSIGN_OR_RETURN(Blob blob,
                      Blob::Create(std::move(spec), std::move(buffer)));
  model.blobs.push_back(std::move(blob));
  return model;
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
    if (manifest.ties.contains(spec.name)) {
      TK_RETURN_IF_ERROR(out.Add(HostDevice(), {}));
      continue;
    }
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
  manifest.notices.insert(manifest.notices.begin(), choice.notices().begin(),
                          choice.notices().end());
  return AssembleModel(std::move(manifest), std::move(buffers));
}

}  // namespace tensorkeep::client
