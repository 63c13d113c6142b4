// Where packs lie: named, immutable objects that are read by range.

#ifndef TENSORKEEP_STORAGE_PACKS_PACK_STORE_H_
#define TENSORKEEP_STORAGE_PACKS_PACK_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep {

// The same in a folder and in a bucket.
inline constexpr const char* kPackSuffix = ".pack";
inline constexpr const char* kMarkerName = "store";
inline constexpr const char* kJournalFolder = "journal";

struct PackRange {
  uint64_t offset = 0;
  size_t size = 0;
  // Whether the reader will soon free the bytes, which may then share a buffer
  // with their neighbours.
  bool brief = false;

  uint64_t end() const { return offset + size; }
};

// By name.
using PackSizes = std::map<std::string, uint64_t>;

// Writes one pack. Not thread-safe, and of no use after an error. If it is
// dropped unfinished, a part of the pack may remain.
class PackWriter {
 public:
  virtual ~PackWriter() = default;

  // Returns the offset of each of `items`, which may come after some padding.
  virtual absl::StatusOr<std::vector<uint64_t>> Append(
      std::span<const std::string_view> items) = 0;

  // Makes the pack durable, and returns its size.
  virtual absl::StatusOr<uint64_t> Finish() = 0;
};

// Thread-safe. Errors are kDiskFull or kIoError unless noted; across a network
// also kInterrupted.
class PackStore {
 public:
  using RangeSink = absl::FunctionRef<void(size_t index, Bytes)>;

  virtual ~PackStore() = default;

  // `name` is hexadecimal, and has never been used.
  virtual absl::StatusOr<std::unique_ptr<PackWriter>> Create(
      const std::string& name) = 0;

  // Exactly that range. kDamagedData if the pack is gone, short or unreadable.
  virtual absl::StatusOr<Bytes> Read(const std::string& name, uint64_t offset,
                                     size_t size) = 0;

  // As Read, for ranges that ascend, and are close enough to be read as one.
  // There is at least one, and none is empty. `take` gets each as it arrives.
  virtual absl::Status ReadRanges(const std::string& name,
                                  std::span<const PackRange> ranges,
                                  RangeSink take) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      const absl::StatusOr<Bytes> bytes =
          Read(name, ranges[i].offset, ranges[i].size);
      if (!bytes.ok()) return bytes.status();
      take(i, *bytes);
    }
    return absl::OkStatus();
  }

  // Makes the next reads of the pack reach the disk, as far as it can.
  virtual void DropCached(const std::string& /*name*/) {}

  // Durable on return. A pack that is not there is no error.
  virtual absl::Status Remove(const std::string& name) = 0;

  // Unfinished packs may be listed too.
  virtual absl::StatusOr<std::vector<std::string>> List() = 0;

  // As List, which may be faster.
  virtual absl::StatusOr<PackSizes> ListSizes() = 0;

  // The one small object that can be replaced, atomically and durably.
  virtual absl::StatusOr<std::optional<std::string>> ReadMarker() = 0;
  virtual absl::Status WriteMarker(std::string_view contents) = 0;

  // The segments of the journal, which lie apart from the packs. Names are
  // hexadecimal. A write is atomic and durable.
  virtual absl::Status WriteSegment(const std::string& name,
                                    std::string_view contents) = 0;
  // kDamagedData if it is gone or unreadable.
  virtual absl::StatusOr<std::string> ReadSegment(const std::string& name) = 0;
  virtual absl::StatusOr<std::vector<std::string>> ListSegments() = 0;
  // One that is not there is no error. A power cut may bring it back.
  virtual absl::Status RemoveSegment(const std::string& name) = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_PACK_STORE_H_
