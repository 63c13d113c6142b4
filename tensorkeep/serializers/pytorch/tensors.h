// From the calls that would rebuild a tensor to where its elements lie.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_TENSORS_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_TENSORS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/pytorch/checkpoint.h"
#include "tensorkeep/serializers/pytorch/flatten.h"
#include "tensorkeep/serializers/reorder.h"

namespace tensorkeep::pytorch {

// It points into its checkpoint.
struct TensorView {
  BlobSpec spec;
  const zip::Entry* storage = nullptr;
  FileRange span;  // Within the storage: from the first element to the last.
  StridedView view;
  bool big_endian = false;  // Only where that changes its bytes.
  bool as_utf8 = false;     // As in PickledArray. `span` has that text.

  // Those of its scales and zero points, if it is quantized by channel.
  std::vector<const zip::Entry*> quantizer_storages;
};

// The tensors of a checkpoint, the shallowest first, with valid specs. Their
// names may repeat. All else that it holds goes to `findings`. It reads `file`
// only for the scales of quantized ones. Fails as Serializer::Decode does.
absl::StatusOr<std::vector<TensorView>> FindTensors(
    const Checkpoint& checkpoint, const Naming& naming, Source& file,
    Findings& findings, Heap& heap);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_TENSORS_H_
