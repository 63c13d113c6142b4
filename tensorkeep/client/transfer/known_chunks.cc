#include "tensorkeep/client/transfer/known_chunks.h"

#include <algorithm>

#include "tensorkeep/base/digest_batch.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep::client {
namespace {

constexpr size_t kMinCitedBytes = 16 * kKiB;

// One for so many bytes of the upload, within these bounds.
constexpr uint64_t kBytesPerSample = 8 * kMiB;
constexpr uint64_t kMinSamples = 4;
constexpr uint64_t kMaxSamples = 32;

// Hashes chunks by the round, into their places in a list.
class ChunkHasher {
 public:
  explicit ChunkHasher(std::span<std::optional<Digest>> hashes)
      : hashes_(hashes) {}

  absl::Status Add(size_t place, const Part& part, const PartRange& chunk) {
    places_.push_back(place);
    if (part.local || part.device != &HostDevice()) {
      TK_ASSIGN_OR_RETURN(copies_.emplace_back(),
                          HostDevice().Allocate(chunk.size));
      TK_RETURN_IF_ERROR(
          reader_.Read(part, chunk.offset, copies_.back().span()));
      views_.push_back(copies_.back().bytes().view());
    } else {
      views_.push_back(part.data.substr(chunk.offset, chunk.size));
    }
    if (round_.Add(chunk.size)) EndRound();
    return absl::OkStatus();
  }

  void EndRound() {
    const std::vector<Digest> digests = DigestsOf(views_);
    for (size_t i = 0; i < digests.size(); ++i)
      hashes_[places_[i]] = digests[i];
    places_.clear();
    views_.clear();
    copies_.clear();
  }

 private:
  const std::span<std::optional<Digest>> hashes_;
  PartReader reader_;
  DigestRound round_;
  std::vector<size_t> places_;
  std::vector<std::string_view> views_;
  std::vector<Buffer> copies_;
};

}  // namespace

absl::StatusOr<std::vector<std::optional<Digest>>> FindKnown(
    Operation& operation, const std::string& upload_id,
    std::span<const Part> parts, std::span<const PartRange> chunks) {
  std::vector<std::optional<Digest>> known(chunks.size());
  v1::FindChunksRequest request;
  request.set_upload_id(upload_id);
  ChunkHasher hasher(known);
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (chunks[i].size < kMinCitedBytes || parts[chunks[i].part].remote)
      continue;
    TK_RETURN_IF_ERROR(operation.Check());
    TK_RETURN_IF_ERROR(hasher.Add(i, parts[chunks[i].part], chunks[i]));
  }
  hasher.EndRound();
  for (const std::optional<Digest>& hash : known) {
    if (hash) request.add_sha256(std::string(hash->bytes()));
  }
  if (request.sha256().empty()) return known;

  v1::FindChunksResponse response;
  TK_RETURN_IF_ERROR(Call(operation, "FindChunks", request, response));
  if (response.found_size() != request.sha256_size()) {
    return BadAnswer("did not look for every chunk");
  }
  auto found = response.found().begin();
  for (std::optional<Digest>& hash : known) {
    if (hash && !*found++) hash.reset();
  }
  return known;
}

absl::StatusOr<bool> SomeAreKnown(Operation& operation,
                                  const std::string& upload_id,
                                  std::span<const Part> parts,
                                  std::span<const PartRange> missing) {
  const uint64_t total = TotalBytes(missing);
  if (total <= kMaxInlineBytes) return false;
  const uint64_t stride =
      total / std::clamp(total / kBytesPerSample, kMinSamples, kMaxSamples) + 1;
  std::vector<PartRange> sample;
  uint64_t passed = 0;
  ForEachChunk(parts, missing, [&](const PartRange& chunk) {
    passed += chunk.size;
    if (passed > sample.size() * stride && chunk.size >= kMinCitedBytes) {
      sample.push_back(chunk);
    }
  });
  TK_ASSIGN_OR_RETURN(const auto known,
                      FindKnown(operation, upload_id, parts, sample));
  return std::ranges::any_of(known, [](const std::optional<Digest>& hash) {
    return hash.has_value();
  });
}

}  // namespace tensorkeep::client
