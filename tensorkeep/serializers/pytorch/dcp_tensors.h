// The whole tensors of a distributed checkpoint, from their shards.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_DCP_TENSORS_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_DCP_TENSORS_H_

#include <span>
#include <string_view>
#include "absl/status/status.h"
#include "tensorkeep/serializers/pytorch/dcp_index.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::pytorch {

// Implements Serializer::Decode for the index at `index_path`.
absl::Status AddDcpTensors(std::string_view index_path,
                           std::span<const DcpEntry> entries, Heap& heap,
                           DecodeSink& sink);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_DCP_TENSORS_H_
