#include "tensorkeep/serializers/survey.h"

#include <algorithm>
#include <iterator>

namespace tensorkeep {

void Excerpts::Add(uint64_t offset, Bytes bytes) {
  if (offset >= size_) return;
  bytes = bytes.Sub(0, size_ - offset);
  const uint64_t end = offset + bytes.size();
  const auto end_of = [](auto range) {
    return range->first + range->second.size();
  };
  if (const auto later = ranges_.upper_bound(offset);
      later != ranges_.begin() && end_of(std::prev(later)) >= end)
    return;
  auto next = ranges_.lower_bound(offset);
  while (next != ranges_.end() && end_of(next) <= end)
    next = ranges_.erase(next);
  ranges_[offset] = std::move(bytes);
}

absl::StatusOr<Bytes> Excerpts::ReadAt(uint64_t offset) {
  if (const auto later = ranges_.upper_bound(offset);
      later != ranges_.begin()) {
    const auto& [start, bytes] = *std::prev(later);
    if (offset - start < bytes.size())
      return bytes.Sub(offset - start, bytes.size());
  }
  miss_ = offset;
  return absl::UnavailableError("the sender has not shown these bytes");
}

void Survey::Cut(uint64_t offset) {
  if (cuts.size() < kMaxCuts && (cuts.empty() || offset > cuts.back()))
    cuts.push_back(offset);
}

bool Survey::Want(FileRange range, uint64_t file_size) {
  constexpr uint64_t kFramingBytes = 32;
  if (range.offset >= file_size) return false;
  range.size = std::min(range.size, file_size - range.offset);
  if (wanted_bytes + range.size + kFramingBytes > kMaxWantedBytes) return false;
  wanted_bytes += range.size + kFramingBytes;
  wanted.push_back(range);
  return true;
}

CutPlan Survey::Plan(uint64_t file_size) const {
  CutPlan plan;
  for (const uint64_t cut : cuts) plan.ExtendTo(std::min(cut, file_size));
  plan.ExtendTo(file_size);
  return plan;
}

}  // namespace tensorkeep
