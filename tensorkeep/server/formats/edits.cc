#include "tensorkeep/server/formats/edits.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/box_copy.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr int kMaxEdits = 10'000;

// A tensor with new values laid over it, and after it.
class EditedTensor final : public Source {
 public:
  EditedTensor(VersionReader& reader, const BlobEntry& old)
      : reader_(reader), old_(old), spec_(old.spec) {}

  // `values` must outlive this. An empty `start` appends them.
  absl::Status Add(const BlobEntry& values, Shape start) {
    const BlobSpec& part = values.spec;
    if (!spec_.is_dense() || spec_.shape.empty()) {
      return Error(Reason::kTypeMismatch,
                   "it is {}, so it can only be replaced whole",
                   spec_.TypeText());
    }
    if (!part.is_dense() || part.dtype != spec_.dtype ||
        part.shape.size() != spec_.shape.size()) {
      return Error(Reason::kTypeMismatch,
                   "it is {}, and the new values are {}; they need its dtype "
                   "and rank",
                   spec_.TypeText(), part.TypeText());
    }
    if (start.empty()) {
      start.resize(spec_.shape.size());
      start.front() = spec_.shape.front();
      TK_RETURN_IF_ERROR(Grow(part.shape));
    }
    const Box box{std::move(start), part.shape};
    if (box.start.size() != box.shape.size() || !box.FitsIn(spec_.shape)) {
      return Error(Reason::kInvalidSlice, "a box of {} at {} does not fit {}",
                   FormatShape(box.shape), FormatShape(box.start),
                   FormatShape(spec_.shape));
    }
    // Later rows do not move this box's bytes.
    TK_ASSIGN_OR_RETURN(
        BoxCopy copy, BoxCopy::Plan(spec_.dtype, box, Box::Whole(spec_.shape)));
    if (copy.run_count() > 0) overlays_.push_back({&values, std::move(copy)});
    return absl::OkStatus();
  }

  const BlobSpec& spec() const { return spec_; }
  uint64_t size() const override { return spec_.bytes; }

  // The old chunk of this range, if it stays as it is.
  std::optional<ChunkRef> FindUnchanged(uint64_t offset, uint64_t bytes) const {
    const auto touches = [&](const Overlay& overlay) {
      const uint64_t run = overlay.copy.FirstRunPast(offset);
      return run < overlay.copy.run_count() &&
             overlay.copy.RunAt(run).to < offset + bytes;
    };
    if (old_.tiles.size() != 1 || std::ranges::any_of(overlays_, touches))
      return std::nullopt;
    return old_.tiles.front().chunks[offset / chunk_bytes_];
  }

  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    TK_ASSIGN_OR_RETURN(const Buffer out, HostDevice().Allocate(std::min(
                                              chunk_bytes_, size() - offset)));
    if (offset < old_.spec.bytes) {
      TK_ASSIGN_OR_RETURN(const auto old, Open(old_));
      TK_RETURN_IF_ERROR(
          old->ReadInto(offset, out.span().first(std::min<uint64_t>(
                                    out.size(), old_.spec.bytes - offset))));
    }
    for (const Overlay& overlay : overlays_)
      TK_RETURN_IF_ERROR(Lay(overlay, offset, out.span()));
    return out.bytes();
  }

 private:
  struct Overlay {
    const BlobEntry* values;
    BoxCopy copy;
  };

  absl::StatusOr<std::unique_ptr<Source>> Open(const BlobEntry& blob) {
    return reader_.OpenBlob(blob, Box::Whole(blob.spec.shape));
  }

  absl::Status Grow(const Shape& rows) {
    if (!std::equal(rows.begin() + 1, rows.end(), spec_.shape.begin() + 1)) {
      return Error(Reason::kTypeMismatch, "rows of {} cannot follow {}",
                   FormatShape(rows), FormatShape(spec_.shape));
    }
    if (!spec_.lod.empty() ||
        (spec_.quantization && spec_.quantization->axis == 0)) {
      return Error(Reason::kTypeMismatch,
                   "its LoD or its scales would not cover the new rows");
    }
    // Both are valid dimensions, so the sum cannot wrap.
    spec_.shape.front() += rows.front();
    TK_ASSIGN_OR_RETURN(spec_.bytes, ByteSize(spec_.dtype, spec_.shape));
    return absl::OkStatus();
  }

  // Copies what the overlay has of the range at `offset` into `out`.
  absl::Status Lay(const Overlay& overlay, uint64_t offset,
                   std::span<char> out) {
    const BoxCopy& copy = overlay.copy;
    const uint64_t end = offset + out.size();
    std::unique_ptr<Source> values;
    for (uint64_t i = copy.FirstRunPast(offset); i < copy.run_count(); ++i) {
      const BoxCopy::Run run = copy.RunAt(i);
      if (run.to >= end) break;
      if (values == nullptr) {
        TK_ASSIGN_OR_RETURN(values, Open(*overlay.values));
      }
      const uint64_t first = std::max(offset, run.to);
      const uint64_t last = std::min(end, run.to + copy.run_bytes());
      TK_RETURN_IF_ERROR(
          values->ReadInto(run.from + (first - run.to),
                           out.subspan(first - offset, last - first)));
    }
    return absl::OkStatus();
  }

  VersionReader& reader_;
  const BlobEntry& old_;
  const uint64_t chunk_bytes_ = ChunkBytes(old_.spec.dtype);
  BlobSpec spec_;
  std::vector<Overlay> overlays_;
};

}  // namespace

absl::Status ApplyEdits(const v1::Derivation& from, VersionReader& base,
                        const SetEntry& set, VersionBuilder& builder,
                        std::vector<BlobEntry>& given) {
  if (from.edits().empty()) return absl::OkStatus();
  if (from.edits_size() > kMaxEdits) {
    return Error(Reason::kLimitExceeded, "a version takes at most {} edits",
                 kMaxEdits);
  }
  std::map<std::string_view, const BlobEntry*> by_name;
  for (const BlobEntry& blob : given) by_name[blob.spec.name] = &blob;

  std::map<std::string, EditedTensor> tensors;
  std::set<std::string> used;
  for (const v1::Edit& edit : from.edits()) {
    const auto values = by_name.find(edit.values());
    if (values == by_name.end()) {
      return Error(Reason::kBlobNotFound,
                   "the values {} of an edit are missing",
                   Quote(edit.values()));
    }
    // A server that knows no edits would take them for a replacement.
    if (base.indexed().FindBlob(set, edit.values()).ok()) {
      return Error(Reason::kInvalidRequest,
                   "the values of an edit need a name of their own, not {}",
                   Quote(edit.values()));
    }
    used.insert(edit.values());
    TK_ASSIGN_OR_RETURN(const BlobEntry* old,
                        base.indexed().FindBlob(set, edit.target()));
    EditedTensor& tensor =
        tensors.try_emplace(edit.target(), base, *old).first->second;
    TK_RETURN_IF_ERROR(
        About("blob", edit.target(),
              tensor.Add(*values->second,
                         Shape(edit.start().begin(), edit.start().end()))));
  }

  std::vector<BlobEntry> made;
  for (auto& [name, tensor] : tensors) {
    TK_ASSIGN_OR_RETURN(
        made.emplace_back(),
        builder.MakeBlob(
            tensor.spec(), tensor,
            std::bind_front(&EditedTensor::FindUnchanged, &tensor)));
  }
  std::erase_if(given, [&](const BlobEntry& blob) {
    return used.contains(blob.spec.name);
  });
  std::ranges::move(made, std::back_inserter(given));
  return absl::OkStatus();
}

}  // namespace tensorkeep
