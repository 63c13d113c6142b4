// A xorb is what Xet uploads: up to 64 MiB of small chunks, each behind a
// header and most of them compressed. Errors are kInvalidRequest or
// kLimitExceeded.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_XORB_H_
#define TENSORKEEP_SERVER_HUB_WIRE_XORB_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep::hub {

inline constexpr size_t kMaxXorbChunks = 8192;
// Chunks that do not compress take a little more than their 64 MiB.
inline constexpr size_t kMaxXorbBytes = 66 * kMiB;

// Checks a xorb as it arrives, and collects its index. Not thread-safe.
class XorbScanner {
 public:
  // Takes the next bytes, however they are cut.
  absl::Status Add(std::string_view bytes);

  // The index: the headers of its chunks, end to end.
  absl::StatusOr<std::string> Finish();

 private:
  std::string index_;
  std::string header_;  // As much of the next one as has come.
  size_t to_skip_ = 0;  // Of the current chunk.
  bool in_footer_ = false;
};

// The plain bytes of a xorb's chunks, end to end. Not thread-safe.
class XorbReader final : public Source {
 public:
  static absl::StatusOr<std::unique_ptr<XorbReader>> Open(
      std::unique_ptr<Source> xorb, std::string_view index);

  uint64_t size() const override { return chunks_.back().plain_offset; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

  // Where the chunks from `first` and below `end` lie.
  absl::StatusOr<FileRange> RangeOf(uint32_t first, uint32_t end) const;

 private:
  struct Chunk {
    uint32_t offset = 0;  // Of its header.
    uint32_t plain_offset = 0;
    uint8_t scheme = 0;
  };

  XorbReader(std::unique_ptr<Source> xorb, std::vector<Chunk> chunks)
      : xorb_(std::move(xorb)), chunks_(std::move(chunks)) {}

  absl::StatusOr<Bytes> Decode(size_t chunk);

  const std::unique_ptr<Source> xorb_;
  const std::vector<Chunk> chunks_;  // With one more, for the end.
  size_t last_chunk_ = 0;
  Bytes last_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_XORB_H_
