#include "tensorkeep/storage/maintenance/verify.h"

#include <string>
#include <vector>

#include <utility>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/maintenance/catalog_review.h"
#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

constexpr int kMaxDamageListed = 1000;

// Past this, a shared chunk may be read twice.
constexpr size_t kMaxRememberedChunks = 1'000'000;
// Between two looks at whether the caller is still there.
constexpr uint64_t kVerifyStepBytes = 256 * kMiB;
constexpr size_t kVerifyStepChunks = 16'384;

class Verifier final : private ChunkSource {
 public:
  Verifier(Store& store, const CancelCheck& cancel_check)
      : store_(store), cancel_check_(cancel_check), reader_(store) {}

  // The catalog, and then every version that it can still list.
  absl::Status CheckAll() {
    Catalog& catalog = store_.catalog();
    TK_ASSIGN_OR_RETURN(const std::vector<absl::Status> faults,
                        ReviewCatalog(catalog, cancel_check_));
    for (const absl::Status& fault : faults) {
      TK_RETURN_IF_ERROR(NoteOfCatalog(fault));
    }
    check_holds_ = true;
    TK_RETURN_IF_ERROR(NoteOfCatalog(CheckEachVersion()));
    // What a read found earlier still keeps the store from taking writes.
    return NoteOfCatalog(catalog.damage().status());
  }

  absl::Status Check(const VersionRow& version) {
    if (space_ != NamespaceOf(version.model) ||
        sound_.size() > kMaxRememberedChunks) {
      sound_.clear();
    }
    space_ = NamespaceOf(version.model);
    const absl::Status status = CheckContents(version);
    if (ReasonOf(status) == Reason::kVersionNotFound) return absl::OkStatus();
    report.set_version_count(report.version_count() + 1);
    return Note(version.ref(), status);
  }

  v1::VerifyResponse report;

 private:
  // Gives only the outcome of a chunk that failed, for VersionReader to
  // explain.
  absl::StatusOr<Bytes> Read(std::string_view /*space*/,
                             const ChunkRef& ref) override {
    return failed_.at(ref.hash);
  }

  absl::Status CheckEachVersion() {
    for (VersionRow last;;) {
      TK_ASSIGN_OR_RETURN(const std::vector<VersionRow> page,
                          store_.catalog().Query(VersionsAfter, last));
      if (page.empty()) return absl::OkStatus();
      for (const VersionRow& version : page) TK_RETURN_IF_ERROR(Check(version));
      last = page.back();
    }
  }

  absl::Status CheckContents(const VersionRow& version) {
    TK_ASSIGN_OR_RETURN(auto indexed, ManifestIndex::Verify(store_, version));
    if (check_holds_) {
      TK_RETURN_IF_ERROR(
          NoteOfCatalog(ReviewHolds(store_.catalog(), *indexed)));
    }
    VersionReader reader(store_, *this, indexed);
    const Manifest& manifest = indexed->manifest();
    TK_RETURN_IF_ERROR(ReadChunks(manifest));
    for (const BlobEntry& blob : manifest.blobs) {
      absl::Status first;
      for (const Tile& tile : blob.tiles) {
        for (const ChunkRef& chunk : tile.chunks) {
          TK_RETURN_IF_ERROR(CheckChunk(reader, chunk, first));
        }
      }
      TK_RETURN_IF_ERROR(
          Note(version.ref(), About("blob", blob.spec.name, first)));
    }
    for (const FileEntry& file : manifest.files) {
      absl::Status first;
      for (const Extent& extent : file.extents) {
        if (!extent.blob) {
          TK_RETURN_IF_ERROR(CheckChunk(reader, extent.literal, first));
        }
      }
      TK_RETURN_IF_ERROR(Note(version.ref(), About("file", file.path, first)));
    }
    return absl::OkStatus();
  }

  // Goes on past damage, so that all is marked.
  absl::Status ReadChunks(const Manifest& manifest) {
    failed_.clear();
    absl::Status status;
    std::vector<ChunkRef> step;
    uint64_t size = 0;
    manifest.ForEachChunk([&](const ChunkRef& chunk) {
      if (!status.ok() || !sound_.insert(chunk.hash).second) return;
      size += step.emplace_back(chunk).size;
      if (size >= kVerifyStepBytes || step.size() == kVerifyStepChunks)
        status = ReadStep(std::exchange(step, {}), std::exchange(size, 0));
    });
    if (status.ok()) status = ReadStep(step, size);
    for (const auto& [hash, failure] : failed_) sound_.erase(hash);
    return status;
  }

  absl::Status ReadStep(const std::vector<ChunkRef>& chunks, uint64_t size) {
    TK_RETURN_IF_ERROR(cancel_check_());
    report.set_chunk_count(report.chunk_count() + chunks.size());
    report.set_size(report.size() + size);
    const std::vector<absl::Status> results = reader_.Verify(space_, chunks);
    absl::Status first;
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (!results[i].ok()) failed_[chunks[i].hash] = results[i];
      if (!IsLost(results[i])) first.Update(results[i]);
    }
    return first;
  }

  // Leaves damage in `first`, and returns any other failure.
  absl::Status CheckChunk(VersionReader& reader, const ChunkRef& chunk,
                          absl::Status& first) {
    if (!first.ok() || !failed_.contains(chunk.hash)) return absl::OkStatus();
    absl::Status status = reader.ReadChunk(chunk).status();
    if (ReasonOf(status) != Reason::kDamagedData) return status;
    first = std::move(status);
    return absl::OkStatus();
  }

  // Takes damage into the report, and passes any other error on.
  absl::Status Note(const std::string& ref, const absl::Status& status) {
    if (ReasonOf(status) != Reason::kDamagedData) return status;
    report.set_damage_count(report.damage_count() + 1);
    if (report.damage_size() < kMaxDamageListed) {
      v1::Damage& damage = *report.add_damage();
      damage.set_ref(ref);
      damage.set_message(MessageOf(status));
    }
    return absl::OkStatus();
  }

  // Damage to the catalog has no ref. Many reads may meet one bad page.
  absl::Status NoteOfCatalog(const absl::Status& status) {
    if (ReasonOf(status) == Reason::kDamagedData &&
        !catalog_faults_.insert(MessageOf(status)).second) {
      return absl::OkStatus();
    }
    return Note("", status);
  }

  Store& store_;
  const CancelCheck& cancel_check_;
  ChunkReader reader_;
  std::string space_;
  absl::flat_hash_set<Digest> sound_;
  absl::flat_hash_map<Digest, absl::Status> failed_;  // Of the version.
  bool check_holds_ = false;
  absl::flat_hash_set<std::string> catalog_faults_;
};

}  // namespace

absl::StatusOr<v1::VerifyResponse> Verify(Store& store,
                                          const v1::VerifyRequest& request,
                                          const CancelCheck& cancel_check) {
  Verifier verifier(store, cancel_check);
  if (!request.ref().empty()) {
    TK_ASSIGN_OR_RETURN(const VersionRow version,
                        ResolveVersion(store, request.ref()));
    TK_RETURN_IF_ERROR(verifier.Check(version));
    return verifier.report;
  }
  TK_RETURN_IF_ERROR(verifier.CheckAll());
  return verifier.report;
}

}  // namespace tensorkeep
