#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/formats/selection.h"
#include "tensorkeep/server/memory/resident_chunks.h"

namespace tensorkeep {
namespace {

// Room for a blob's protobuf tags, lengths and checksum.
constexpr size_t kFramingBytes = 32;

// A larger answer would hold up the other calls of its thread for longer than a
// hand-off takes. The items are blobs, or entries of metadata.
constexpr uint64_t kMaxBytesAtOnce = 64 * kKiB;
constexpr size_t kMaxItemsAtOnce = 32;

// These bound the memory of the versions that a batch has open at once.
constexpr int kMaxOpenAhead = 256;
constexpr size_t kMaxManifestBytesAhead = 4 * kKiB;

absl::Status TooLarge(const std::string& ref) {
  return Error(Reason::kTooLargeForUnary,
               "the answer for {} is above the limit of {} for one message; "
               "use ReadBlobs",
               Quote(ref), FormatBytes(kMaxPayloadBytes));
}

// Subtracts the size of the response from `room`, which it must fit.
absl::StatusOr<v1::GetResponse> GetFrom(OpenedVersion opened,
                                        const v1::GetRequest& request,
                                        uint64_t& room) {
  TK_ASSIGN_OR_RETURN(
      std::vector<Selected> selected,
      Select(opened.indexed(), *opened.set, request.blobs(), request.dtype()));

  v1::GetResponse response;
  *response.mutable_version() = std::move(opened.version);
  if (request.describe()) {
    v1::Description& description = *response.mutable_description();
    const Metadata& metadata = opened.indexed().metadata();
    description.mutable_metadata()->insert(metadata.begin(), metadata.end());
    std::string notice =
        NoticeOfCast(opened.indexed(), selected, request.dtype());
    if (!notice.empty()) description.add_notices(std::move(notice));
  }
  const uint64_t version_size = response.ByteSizeLong() + kFramingBytes;
  if (version_size > room) return TooLarge(request.ref());
  room -= version_size;

  uint64_t size = 0;
  for (const Selected& blob : selected) {
    v1::BlobSpec& spec = *response.add_blobs()->mutable_spec();
    ToProto(blob.Spec(), &spec);
    size += spec.ByteSizeLong() + spec.size() + kFramingBytes;
    if (size <= room) continue;
    if (!request.allow_too_large()) return TooLarge(response.version().ref());
    response.clear_blobs();
    response.set_too_large(true);
    return response;
  }
  room -= size;

  for (int i = 0; i < response.blobs_size(); ++i) {
    TK_ASSIGN_OR_RETURN(const auto source, selected[i].Open(*opened.reader));
    v1::Blob& blob = *response.mutable_blobs(i);
    TK_ASSIGN_OR_RETURN(*blob.mutable_data(),
                        source->ReadString(0, source->size()));
    blob.set_xxh3(Checksum(blob.data()));
  }
  return response;
}

absl::StatusOr<OpenedVersion> OpenFor(VersionOpener& opener,
                                      const v1::GetRequest& request) {
  return opener.OpenBlobs(request.ref(), request.set(), request.blobs());
}

// Opens the get `first`, and the next ones for as long as each is a lone value
// that fits `room`. Those values are fetched together.
std::deque<absl::StatusOr<OpenedVersion>> OpenRun(
    VersionOpener& opener, const v1::BatchGetRequest& request, int first,
    uint64_t room) {
  std::deque<absl::StatusOr<OpenedVersion>> run;
  std::vector<const ManifestIndex*> values;
  const int end = std::min(request.gets_size(), first + kMaxOpenAhead);
  for (int i = first; i < end; ++i) {
    const auto& opened = run.emplace_back(OpenFor(opener, request.gets(i)));
    if (!opened.ok()) break;
    const VersionRow& row = opened->indexed().version();
    if (row.blob_count != 1 || row.file_count != 0 ||
        row.size > std::min<uint64_t>(room, kMaxChunkBytes) ||
        opened->indexed().encoded_bytes() > kMaxManifestBytesAhead) {
      break;
    }
    room -= row.size;
    values.push_back(&opened->indexed());
  }
  opener.Expect(values);
  return run;
}

}  // namespace

absl::StatusOr<v1::GetResponse> GetAtOnce(VersionOpener& opener,
                                          const v1::GetRequest& request) {
  // A cast looks at every name in the set, and a slice may touch many chunks.
  const auto is_sliced = [](const v1::BlobSelector& blob) {
    return !blob.slice().empty() || !blob.rows().empty();
  };
  if (!request.dtype().empty() ||
      std::ranges::any_of(request.blobs(), is_sliced))
    return NotInMemory();
  TK_ASSIGN_OR_RETURN(OpenedVersion opened,
                      opener.OpenInMemory(request.ref(), request.set()));
  if (request.blobs().empty() && opened.set->blobs.size() > kMaxItemsAtOnce)
    return NotInMemory();
  if (request.describe() &&
      opened.indexed().metadata().size() > kMaxItemsAtOnce)
    return NotInMemory();
  uint64_t room = kMaxBytesAtOnce;
  TK_ASSIGN_OR_RETURN(v1::GetResponse response,
                      GetFrom(std::move(opened), request, room));
  if (response.too_large()) return NotInMemory();
  return response;
}

absl::StatusOr<v1::GetResponse> Get(VersionOpener& opener,
                                    const v1::GetRequest& request) {
  uint64_t room = kMaxPayloadBytes;
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, OpenFor(opener, request));
  return GetFrom(std::move(opened), request, room);
}

absl::StatusOr<v1::BatchGetResponse> BatchGet(
    VersionOpener& opener, const v1::BatchGetRequest& request) {
  uint64_t room = kMaxPayloadBytes;
  v1::BatchGetResponse response;
  std::deque<absl::StatusOr<OpenedVersion>> run;
  for (int i = 0; i < request.gets_size(); ++i) {
    if (run.empty()) run = OpenRun(opener, request, i, room);
    TK_RETURN_IF_ERROR(run.front().status());
    absl::StatusOr<v1::GetResponse> result =
        GetFrom(*std::move(run.front()), request.gets(i), room);
    run.pop_front();
    const bool full =
        result.ok() ? result->too_large()
                    : ReasonOf(result.status()) == Reason::kTooLargeForUnary;
    if (full && request.allow_partial() && !response.results().empty()) break;
    TK_ASSIGN_OR_RETURN(*response.add_results(), std::move(result));
  }
  return response;
}

}  // namespace tensorkeep
