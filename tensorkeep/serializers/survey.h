// Finding where a file's tensors lie from a few of its ranges, before the file
// is sent. A wrong or partial result costs only speed: the commit cuts again
// what was cut elsewhere.

#ifndef TENSORKEEP_SERIALIZERS_SURVEY_H_
#define TENSORKEEP_SERIALIZERS_SURVEY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// The ranges of a file that its sender has shown. Reading any other fails.
class Excerpts final : public Source {
 public:
  explicit Excerpts(uint64_t file_size) : size_(file_size) {}

  void Add(uint64_t offset, Bytes bytes);

  uint64_t size() const override { return size_; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

  // Where the last read that failed began, if one has since the last call.
  std::optional<uint64_t> TakeMiss() {
    return std::exchange(miss_, std::nullopt);
  }

 private:
  uint64_t size_;
  std::map<uint64_t, Bytes> ranges_;  // None lies within another.
  std::optional<uint64_t> miss_;
};

// How far a survey has come. It passes through the sender between rounds, so
// none of it can be trusted.
struct Survey {
  // These leave room in a message for the head, the cuts and the framing.
  static constexpr uint64_t kMaxWantedBytes = 3 * kMiB;
  static constexpr size_t kMaxCuts = 32'768;

  // Begins a segment there, if that is after the last.
  void Cut(uint64_t offset);
  void CutAround(FileRange tensor) {
    Cut(tensor.offset);
    Cut(tensor.end());
  }

  // Asks for as much of `range` as the file has. False if there is no room for
  // it.
  bool Want(FileRange range, uint64_t file_size);

  CutPlan Plan(uint64_t file_size) const;

  std::vector<uint64_t> cuts;
  std::vector<uint64_t> bookmark;  // The format's own; empty at first.
  std::vector<FileRange> wanted;   // For the next round. If none, it is over.
  uint64_t wanted_bytes = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_SURVEY_H_
