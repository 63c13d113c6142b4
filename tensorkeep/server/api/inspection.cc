#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/api/tensor_statistics.h"
#include "tensorkeep/server/api/windows.h"
#include "tensorkeep/tensor/numbers.h"

namespace tensorkeep {
namespace {

// A step ends after reading kStepBytes. Each entry of the response counts as
// kEntryCost, so a message has at most 512 entries.
constexpr uint64_t kStepBytes = 32 * kMiB;
constexpr uint64_t kEntryCost = 64 * kKiB;

// A weight set that is being inspected, or one of the two in a diff.
struct Side : OpenedVersion {
  const Manifest& manifest() const { return indexed().manifest(); }
  const BlobEntry& blob(size_t i) const {
    return manifest().blobs[set->blobs[i]];
  }

  // These two find the entry with the name of `other`, or return null.
  const BlobEntry* Find(const BlobEntry& other) const {
    return indexed().FindBlob(*set, other.spec.name).value_or(nullptr);
  }
  const FileEntry* Find(const FileEntry& other) const {
    return manifest().FindFile(other.path);
  }

  bool InSet(const FileEntry* file) const {
    return file != nullptr &&
           std::ranges::find(set->files, file - manifest().files.data()) !=
               set->files.end();
  }

  // Two files have equal results only if their bytes are equal.
  std::vector<Digest> Contents(const FileEntry& file) const {
    std::vector<Digest> digests;
    digests.reserve(file.extents.size());
    for (const Extent& extent : file.extents) {
      digests.push_back(extent.blob ? DigestOf(manifest().blobs[*extent.blob])
                                    : extent.literal.hash);
    }
    return digests;
  }
};

class StatsProducer final : public Producer {
 public:
  explicit StatsProducer(Side side) : side_(std::move(side)) {}

  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    auto& out = static_cast<v1::GetBlobStatsResponse&>(head);
    if (!std::exchange(begun_, true)) *out.mutable_version() = side_.version;
    for (uint64_t spent = 0; next_ < side_.set->blobs.size();) {
      if (spent >= kStepBytes) return Step::kMore;
      TK_ASSIGN_OR_RETURN(const uint64_t cost, Advance(side_.blob(next_), out));
      spent += cost;
    }
    return Step::kLast;
  }

 private:
  struct Scan {
    Windows windows;
    ValueStatistics statistics;
  };

  absl::StatusOr<uint64_t> Advance(const BlobEntry& blob,
                                   v1::GetBlobStatsResponse& out) {
    if (!HasNumbers(blob.spec)) {
      ++next_;
      return 0;
    }
    if (!scan_) {
      TK_ASSIGN_OR_RETURN(Windows windows, Windows::Open(*side_.reader, blob));
      scan_ = {std::move(windows), ValueStatistics(blob.spec.dtype)};
    }
    TK_ASSIGN_OR_RETURN(const size_t units, scan_->windows.Ready());
    if (units > 0) {
      const Bytes bytes = scan_->windows.Take(units);
      scan_->statistics.Add(bytes.view());
      return bytes.size();
    }
    v1::BlobStats& stats = *out.add_blobs();
    stats.set_name(blob.spec.name);
    scan_->statistics.Report(stats);
    scan_.reset();
    ++next_;
    return kEntryCost;
  }

  const Side side_;
  bool begun_ = false;
  size_t next_ = 0;
  std::optional<Scan> scan_;
};

v1::BlobDiff DiffOf(v1::Change change, const BlobEntry* before,
                    const BlobEntry* after) {
  v1::BlobDiff diff;
  diff.set_change(change);
  if (before != nullptr) DescribeBriefly(*before, diff.mutable_before());
  if (after != nullptr) DescribeBriefly(*after, diff.mutable_after());
  return diff;
}

// Whether two blobs of the same shape can be compared value by value.
bool Comparable(const BlobSpec& a, const BlobSpec& b) {
  if (!a.is_dense() || !b.is_dense()) return false;
  const size_t a_bytes = NumberBytes(a.dtype);
  const size_t b_bytes = NumberBytes(b.dtype);
  return a.dtype == b.dtype ||
         (a_bytes > 0 && b_bytes > 0 && a.bytes / a_bytes == b.bytes / b_bytes);
}

// Visits the new version's blobs, then the old one's, then the files of each.
class DiffProducer final : public Producer {
 public:
  DiffProducer(Side before, Side after, const v1::DiffRequest& request)
      : before_(std::move(before)),
        after_(std::move(after)),
        detailed_(request.detailed()),
        entries_(after_.set->blobs.size() + before_.set->blobs.size() +
                 after_.manifest().files.size() +
                 before_.manifest().files.size()),
        next_(request.count() == 0 ? 0 : std::min(request.first(), entries_)),
        end_(request.count() == 0
                 ? entries_
                 : next_ + std::min(request.count(), entries_ - next_)) {}

  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    auto& out = static_cast<v1::DiffResponse&>(head);
    if (!std::exchange(begun_, true)) {
      *out.mutable_before() = before_.version;
      *out.mutable_after() = after_.version;
    }
    for (uint64_t spent = 0; spent < kStepBytes;) {
      uint64_t cost = kEntryCost;
      if (comparison_) {
        TK_ASSIGN_OR_RETURN(cost, Compare(out));
      } else if (next_ < end_) {
        TK_ASSIGN_OR_RETURN(cost, Visit(next_++, out));
      } else {
        out.set_same_count(same_);
        out.set_next(end_ < entries_ ? end_ : 0);
        out.set_entry_count(entries_);
        return Step::kLast;
      }
      spent += cost;
    }
    return Step::kMore;
  }

 private:
  struct Comparison {
    const BlobEntry* before;
    const BlobEntry* after;
    Windows old_bytes;
    Windows new_bytes;
    DiffStatistics statistics;
  };

  // Returns its cost.
  absl::StatusOr<uint64_t> Visit(size_t entry, v1::DiffResponse& out) {
    const std::vector<FileEntry>& new_files = after_.manifest().files;
    if (entry < after_.set->blobs.size()) {
      TK_RETURN_IF_ERROR(Begin(after_.blob(entry), out));
      return kEntryCost;
    }
    entry -= after_.set->blobs.size();
    if (entry < before_.set->blobs.size()) {
      const BlobEntry& blob = before_.blob(entry);
      if (after_.Find(blob) != nullptr) return 0;
      *out.add_blobs() = DiffOf(v1::CHANGE_REMOVED, &blob, nullptr);
      return kEntryCost;
    }
    entry -= before_.set->blobs.size();
    if (entry < new_files.size()) {
      const FileEntry& file = new_files[entry];
      AddFile(file.path, before_.Find(file), &file, out);
    } else if (const FileEntry& file =
                   before_.manifest().files[entry - new_files.size()];
               after_.Find(file) == nullptr) {
      AddFile(file.path, &file, nullptr, out);
    }
    return kEntryCost;
  }

  void AddSame(const BlobEntry& blob, v1::DiffResponse& out) {
    ++same_;
    if (detailed_) *out.add_blobs() = DiffOf(v1::CHANGE_NONE, &blob, &blob);
  }

  absl::Status Begin(const BlobEntry& blob, v1::DiffResponse& out) {
    const BlobEntry* old = before_.Find(blob);
    if (old == nullptr) {
      *out.add_blobs() = DiffOf(v1::CHANGE_ADDED, nullptr, &blob);
    } else if (DigestOf(*old) == DigestOf(blob)) {
      AddSame(blob, out);
    } else if (old->spec.shape != blob.spec.shape) {
      *out.add_blobs() = DiffOf(v1::CHANGE_RESHAPED, old, &blob);
    } else if (!Comparable(old->spec, blob.spec)) {
      *out.add_blobs() = DiffOf(v1::CHANGE_CHANGED, old, &blob);
    } else {
      TK_ASSIGN_OR_RETURN(Windows from, Windows::Open(*before_.reader, *old));
      TK_ASSIGN_OR_RETURN(Windows to, Windows::Open(*after_.reader, blob));
      comparison_ = {
          old, &blob, std::move(from), std::move(to),
          DiffStatistics(old->spec.dtype, blob.spec.dtype, detailed_)};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Compare(v1::DiffResponse& out) {
    auto& [before, after, old_bytes, new_bytes, statistics] = *comparison_;
    TK_ASSIGN_OR_RETURN(const size_t old_units, old_bytes.Ready());
    TK_ASSIGN_OR_RETURN(const size_t new_units, new_bytes.Ready());
    if (const size_t units = std::min(old_units, new_units); units > 0) {
      const Bytes bytes = new_bytes.Take(units);
      statistics.Add(old_bytes.Take(units).view(), bytes.view());
      return bytes.size();
    }
    v1::BlobDiff diff = DiffOf(v1::CHANGE_CHANGED, before, after);
    statistics.Report(diff);
    const BlobSpec& a = before->spec;
    const BlobSpec& b = after->spec;
    // Equal tensors have different digests if they are tiled differently.
    if (diff.changed_count() == 0 && a.dtype == b.dtype && a.lod == b.lod &&
        a.quantization == b.quantization) {
      AddSame(*after, out);
    } else {
      *out.add_blobs() = std::move(diff);
    }
    comparison_.reset();
    return kEntryCost;
  }

  void AddFile(const std::string& path, const FileEntry* before,
               const FileEntry* after, v1::DiffResponse& out) const {
    const bool both = before != nullptr && after != nullptr;
    if (before_.InSet(before) || after_.InSet(after) ||
        (both && before_.Contents(*before) == after_.Contents(*after))) {
      return;
    }
    v1::FileDiff& diff = *out.add_files();
    diff.set_path(path);
    diff.set_change(both               ? v1::CHANGE_CHANGED
                    : after != nullptr ? v1::CHANGE_ADDED
                                       : v1::CHANGE_REMOVED);
  }

  const Side before_;
  const Side after_;
  const bool detailed_;
  const uint64_t entries_;
  uint64_t next_;
  const uint64_t end_;
  bool begun_ = false;
  uint64_t same_ = 0;
  std::optional<Comparison> comparison_;
};

}  // namespace

ProducerOr GetBlobStats(VersionOpener& opener,
                        const v1::GetBlobStatsRequest& request) {
  TK_ASSIGN_OR_RETURN(auto opened,
                      opener.OpenSet(request.ref(), request.set()));
  return std::make_unique<StatsProducer>(Side{std::move(opened)});
}

ProducerOr Diff(VersionOpener& opener, const v1::DiffRequest& request) {
  TK_ASSIGN_OR_RETURN(auto before,
                      opener.OpenSet(request.from_ref(), request.set()));
  TK_ASSIGN_OR_RETURN(auto after, opener.OpenSet(request.ref(), request.set()));
  return std::make_unique<DiffProducer>(Side{std::move(before)},
                                        Side{std::move(after)}, request);
}

}  // namespace tensorkeep
