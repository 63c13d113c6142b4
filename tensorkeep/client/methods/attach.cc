// Client::Attach: mapping what a server on this host holds in memory.

#include <memory>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/packets.h"
#include "tensorkeep/client/transfer/contents.h"
#include "tensorkeep/client/transfer/download.h"
#include "tensorkeep/rpc/handle_socket.h"
#include "tensorkeep/tensor/device/placement.h"
#include "tensorkeep/tensor/layout.h"
#include "tensorkeep/v1/memory.pb.h"

namespace tensorkeep::client {
namespace {

// The server keeps the memory for as long as the socket is open.
struct Lease {
  File socket;
  std::vector<Buffer> mappings;  // Unmapped before the socket closes.
};

absl::StatusOr<std::vector<File>> FetchHandles(Operation& operation,
                                               const v1::AttachResponse& offer,
                                               File& socket) {
  absl::StatusOr<File> connected = ConnectForHandles(offer.socket());
  if (ReasonOf(connected.status()) == Reason::kIoError) {
    return Error(Reason::kCannotAttach,
                 "{}; attaching needs the server's host, and its network "
                 "namespace or its --attach-socket",
                 MessageOf(connected.status()));
  }
  TK_ASSIGN_OR_RETURN(socket, std::move(connected));
  TK_RETURN_IF_ERROR(SendPacket(socket, offer.ticket()));

  TK_ASSIGN_OR_RETURN(Packet packet, AwaitPacket(operation, socket));
  if (std::ssize(packet.handles) != offer.segments_size()) {
    return BadAnswer("sent other handles than it announced");
  }
  return std::move(packet.handles);
}

// One buffer for each segment. Each keeps the lease alive.
absl::StatusOr<std::vector<Buffer>> MapSegments(
    Operation& operation, const v1::AttachResponse& offer) {
  const auto lease = std::make_shared<Lease>();
  TK_ASSIGN_OR_RETURN(const std::vector<File> handles,
                      FetchHandles(operation, offer, lease->socket));
  std::vector<Buffer> buffers;
  for (const v1::Segment& segment : offer.segments()) {
    TK_ASSIGN_OR_RETURN(Device * device,
                        About("the server's device", segment.device(),
                              FindDevice(segment.device_identity())));
    TK_ASSIGN_OR_RETURN(
        lease->mappings.emplace_back(),
        device->MapShared(handles[buffers.size()], segment.size()));
    buffers.emplace_back(
        *device, std::shared_ptr<char>(lease, lease->mappings.back().data()),
        segment.size());
  }
  return buffers;
}

absl::StatusOr<std::vector<Buffer>> CutIntoBlobs(
    const std::vector<BlobInfo>& infos, const v1::AttachResponse& offer,
    const std::vector<Buffer>& segments) {
  if (std::ssize(infos) != offer.blob_segments_size()) {
    return BadAnswer("placed other blobs than it lists");
  }
  std::vector<Layout> layouts(segments.size());
  std::vector<Buffer> blobs;
  for (const uint32_t segment : offer.blob_segments()) {
    const BlobSpec& spec = infos[blobs.size()].spec;
    if (segment >= segments.size()) return BadAnswer("named no such segment");
    const uint64_t offset = layouts[segment].Add(spec.bytes);
    if (layouts[segment].end() > segments[segment].size()) {
      return BadAnswer("placed a blob past the end of its segment");
    }
    blobs.push_back(segments[segment].Sub(offset, spec.bytes));
  }
  return blobs;
}

}  // namespace

absl::StatusOr<Model> Client::Attach(std::string_view ref,
                                     const ReadOptions& options) const {
  if (!options.dtype.empty()) {
    return Error(Reason::kInvalidRequest,
                 "attached tensors cannot be cast; load them instead");
  }
  TK_ASSIGN_OR_RETURN(DeviceChoice choice, DeviceChoice::Parse(options.device));
  Operation operation(*connection_, options.call);
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      FetchManifest(operation, ref, options, {}));
  TK_RETURN_IF_ERROR(CheckHasBlobs(manifest));
  auto request = RequestFor<v1::AttachRequest>(manifest.version.ReadRef());
  request.set_set(manifest.set);
  // This process may number its GPUs differently from the server.
  for (const BlobInfo& blob : manifest.blobs) choice.For(blob.spec);
  if (choice.named() != nullptr) {
    request.set_device(choice.named()->identity());
  } else if (const DeviceAliases aliases = choice.Aliases(); !aliases.empty()) {
    request.set_device(std::string(kAsSaved));
    request.mutable_saved_devices()->insert(aliases.begin(), aliases.end());
  }
  v1::AttachResponse offer;
  std::vector<Buffer> segments;
  TK_RETURN_IF_ERROR(operation.Retry([&]() -> absl::Status {
    TK_RETURN_IF_ERROR(Call(operation, "Attach", request, offer, Pace::kSlow));
    TK_ASSIGN_OR_RETURN(segments, MapSegments(operation, offer));
    return absl::OkStatus();
  }));
  manifest.notices = choice.notices();
  manifest.notices.insert(manifest.notices.end(), offer.notices().begin(),
                          offer.notices().end());
  TK_ASSIGN_OR_RETURN(std::vector<Buffer> buffers,
                      CutIntoBlobs(manifest.blobs, offer, segments));
  return AssembleModel(std::move(manifest), std::move(buffers));
}

}  // namespace tensorkeep::client
