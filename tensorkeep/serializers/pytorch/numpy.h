// NumPy's arrays and scalars, as they are pickled.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_NUMPY_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_NUMPY_H_

#include <cstdint>
#include <optional>
#include <string>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/npy/header.h"
#include "tensorkeep/serializers/pytorch/pickle.h"

namespace tensorkeep::pytorch {

struct PickledArray {
  npy::Header header;  // Without an offset.
  FileRange data;      // In the pickle.
  // Protocol 2 has no bytes, and writes each as the character of that number.
  bool as_utf8 = false;
};

// These take a call of Maker::kNumpyArray.

// The list of its elements, if they are objects; otherwise null.
const Value* ObjectsOfArray(const Value& call);
bool IsArrayOfText(const Value& call);

// Fails as Serializer::Decode does.
absl::StatusOr<PickledArray> ReadPickledArray(const Value& call);

// As Python's str() gives it, for a call of Maker::kNumpyScalar; nullopt unless
// it is a bool, an integer, a float32 or a float64.
std::optional<std::string> TextOfScalar(const Value& call);

// The `size` bytes that `text` stands for, with a character each; kDamagedFile
// if it is anything else. A step back reads it from its start again.
class Latin1Source final : public Source {
 public:
  Latin1Source(Source& text, uint64_t size)
      : text_(text), in_(text), size_(size) {}

  uint64_t size() const override { return size_; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

 private:
  absl::Status Advance();

  Source& text_;
  Cursor in_;
  const uint64_t size_;
  Bytes piece_;
  uint64_t piece_offset_ = 0;
};

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_NUMPY_H_
