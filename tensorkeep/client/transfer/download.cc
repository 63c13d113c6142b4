#include "tensorkeep/client/transfer/download.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/rpc/convert.h"

namespace tensorkeep::client {
namespace {

absl::Status AppendBlobs(v1::GetManifestResponse& response,
                         std::vector<BlobInfo>& out) {
  auto& infos = *response.mutable_blobs();
  for (auto next = infos.begin(); next != infos.end();) {
    v1::BlobInfo& info = *next++;
    for (; next != infos.end() && next->continues_lod(); ++next) {
      AppendLod(*next, info.mutable_spec());
    }
    TK_ASSIGN_OR_RETURN(BlobSpec spec, FromProto(info.spec()));
    out.push_back({std::move(spec), info.digest()});
  }
  return absl::OkStatus();
}

// One attempt at a call that streams pieces.
template <typename Response>
absl::Status ReadPieces(Operation& operation, int lane, std::string_view method,
                        const Message& request, Reader::Take take) {
  Response head;
  return ReadStream(operation, lane, method, request, head, [&](auto pieces) {
    return take(pieces, head.busy_micros());
  });
}

absl::Status FetchFiles(Operation& operation, const Listing& listing,
                        std::span<const PartRange> ranges, Order order,
                        PieceSink sink, LocalCopy* local_copy,
                        bool patch_only) {
  const auto request = [&](int lane, std::span<const PartRange> wanted,
                           const v1::Transfer& transfer, Reader::Take take) {
    auto message = RequestFor<v1::ReadFilesRequest>(listing.version.ReadRef());
    *message.mutable_view() = listing.view;
    *message.mutable_transfer() = transfer;
    for (const PartRange& range : wanted) {
      v1::FileSelector* selector = message.add_files();
      selector->set_path(listing.files[range.part].path);
      selector->set_offset(range.offset);
      selector->set_size(range.size);
    }
    return ReadPieces<v1::ReadFilesResponse>(operation, lane, "ReadFiles",
                                             message, take);
  };
  const auto blame = [&](size_t part, const absl::Status& status) {
    return About("file", listing.files[part].path, status);
  };
  return Fetch(operation, ranges, order,
               {request, blame, sink, local_copy, patch_only});
}

}  // namespace

absl::StatusOr<Manifest> FetchManifest(Operation& operation,
                                       std::string_view ref,
                                       const ReadOptions& options,
                                       std::span<const Selector> selectors) {
  Manifest manifest;
  auto request = RequestFor<v1::GetManifestRequest>(ref);
  request.set_set(options.set);
  request.set_dtype(options.dtype);
  size_t asked = 0;
  do {
    request.clear_blobs();
    const size_t end =
        std::min(selectors.size(), asked + kMaxSelectorsPerRequest);
    for (; asked < end; ++asked) {
      *request.add_blobs() = ProtoOf(selectors[asked]);
    }
    TK_ASSIGN_OR_RETURN(auto response, ReadMerged<v1::GetManifestResponse>(
                                           operation, "GetManifest", request));
    ReadFields(response, manifest);
    TK_RETURN_IF_ERROR(AppendBlobs(response, manifest.blobs));
    request.set_ref(manifest.version.ReadRef());
  } while (asked < selectors.size());
  if (!selectors.empty() && manifest.blobs.size() != selectors.size()) {
    return BadAnswer("listed other blobs than were asked for");
  }
  return manifest;
}

absl::Status DownloadBlobs(Operation& operation, const Manifest& manifest,
                           std::span<const Selector> selectors,
                           const std::string& dtype, Order order,
                           PieceSink sink, LocalCopy* local_copy) {
  const std::vector<PartRange> ranges =
      WholeParts(manifest.blobs, [&](const BlobInfo& blob) {
        return manifest.ties.contains(blob.spec.name) ? 0 : blob.spec.bytes;
      });
  const auto request = [&](int lane, std::span<const PartRange> wanted,
                           const v1::Transfer& transfer, Reader::Take take) {
    auto message = RequestFor<v1::ReadBlobsRequest>(manifest.version.ReadRef());
    message.set_set(manifest.set);
    message.set_dtype(dtype);
    *message.mutable_transfer() = transfer;
    for (const PartRange& range : wanted) {
      v1::BlobSelector* selector = message.add_blobs();
      if (!selectors.empty()) *selector = ProtoOf(selectors[range.part]);
      selector->set_name(manifest.blobs[range.part].spec.name);
      selector->set_offset(range.offset);
      selector->set_size(range.size);
    }
    return ReadPieces<v1::ReadBlobsResponse>(operation, lane, "ReadBlobs",
                                             message, take);
  };
  const auto blame = [&](size_t part, const absl::Status& status) {
    return About("blob", manifest.blobs[part].spec.name, status);
  };
  return Fetch(operation, ranges, order, {request, blame, sink, local_copy});
}

absl::StatusOr<Listing> FetchListing(Operation& operation, std::string_view ref,
                                     const v1::Export& view) {
  auto request = RequestFor<v1::ListFilesRequest>(ref);
  *request.mutable_view() = view;
  TK_ASSIGN_OR_RETURN(
      const auto response,
      ReadMerged<v1::ListFilesResponse>(operation, "ListFiles", request));
  Listing listing{.version = Plain<Version>(response.version()), .view = view};
  ReadField(response.notices(), listing.notices);
  ReadField(response.files(), listing.files);
  for (const FileInfo& file : listing.files) {
    TK_RETURN_IF_ERROR(ValidateFilePath(file.path));
  }
  return listing;
}

absl::Status StreamFiles(Operation& operation, const Listing& listing,
                         PieceSink sink) {
  return FetchFiles(operation, listing,
                    WholeParts(listing.files, &FileInfo::bytes),
                    Order::kSequential, sink, nullptr, /*patch_only=*/false);
}

absl::Status DownloadFiles(Operation& operation, const Listing& listing,
                           std::span<const PartRange> ranges, PieceSink sink,
                           LocalCopy& local_copy) {
  return FetchFiles(operation, listing, ranges, Order::kAny, sink, &local_copy,
                    /*patch_only=*/false);
}

absl::Status CompareFiles(Operation& operation, const Listing& listing,
                          std::span<const PartRange> ranges,
                          LocalCopy& local_copy) {
  const auto discard = [](size_t /*part*/, uint64_t /*offset*/,
                          Fragments /*data*/) { return absl::OkStatus(); };
  return FetchFiles(operation, listing, ranges, Order::kAny, discard,
                    &local_copy,
                    /*patch_only=*/true);
}

}  // namespace tensorkeep::client
