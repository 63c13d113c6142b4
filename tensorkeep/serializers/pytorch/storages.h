// Passing the tensors of a checkpoint to a sink, one storage after another.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_STORAGES_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_STORAGES_H_

#include <vector>

#include "absl/status/status.h"
#include "tensorkeep/serializers/pytorch/numpy.h"
#include "tensorkeep/serializers/pytorch/tensors.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::pytorch {

// Whether the tensor's bytes are those of its span, as the file has them.
bool LiesInPlace(const TensorView& tensor);

// The bytes of a tensor that is not empty, from those of its storage. The
// caller has reserved its view's WindowBytes(). It borrows `storage`.
class TensorSource final : public Source {
 public:
  TensorSource(Source& storage, const TensorView& tensor)
      : span_(storage, tensor.span.offset, tensor.span.size),
        decoded_(span_, tensor.spec.bytes),
        ordered_(tensor.as_utf8 ? static_cast<Source&>(decoded_) : span_,
                 tensor.spec.dtype, tensor.view, tensor.big_endian) {}

  uint64_t size() const override { return ordered_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return ordered_.ReadAt(offset);
  }

 private:
  RangeSource span_;
  Latin1Source decoded_;
  ReorderedSource ordered_;
};

// Adds them in the order of their bytes, in place wherever those lie unchanged.
// kUnsupportedContent, before the first is added, if their size or the reading
// that they take is out of all proportion to the file.
absl::Status AddTensors(std::vector<TensorView> tensors, Source& file,
                        DecodeSink& sink);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_STORAGES_H_
