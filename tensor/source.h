// Bytes that can be read from any offset: a file, a blob, or a part of one.

#ifndef TENSORKEEP_TENSOR_SOURCE_H_
#define TENSORKEEP_TENSOR_SOURCE_H_

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep {

// Not thread-safe. Reading forwards is cheap; a jump may cost a whole chunk.
class Source {
 public:
  virtual ~Source() = default;

  virtual uint64_t size() const = 0;

  // Some bytes from `offset`, which is below size(): at least one, and as many
  // as come without a copy.
  virtual absl::StatusOr<Bytes> ReadAt(uint64_t offset) = 0;

  // Exactly the range asked for; kDamagedFile if it runs past the end.
  absl::Status ReadInto(uint64_t offset, std::span<char> out);
  absl::StatusOr<std::string> ReadString(uint64_t offset, uint64_t count);
};

class MemorySource final : public Source {
 public:
  explicit MemorySource(Bytes bytes) : bytes_(std::move(bytes)) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return bytes_.Sub(offset, bytes_.size());
  }

 private:
  Bytes bytes_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_SOURCE_H_
