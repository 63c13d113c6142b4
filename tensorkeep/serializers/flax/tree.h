// The tree that flax.serialization writes, as tensors with dotted names.

#ifndef TENSORKEEP_SERIALIZERS_FLAX_TREE_H_
#define TENSORKEEP_SERIALIZERS_FLAX_TREE_H_

#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/findings.h"
#include "tensorkeep/serializers/flax/msgpack.h"
#include "tensorkeep/serializers/heap.h"

namespace tensorkeep::flax {

// Whether the token begins a NumPy array or scalar.
bool IsArray(const Token& token);

struct ArrayHead {
  Shape shape;
  std::string dtype;  // By NumPy's name.
  uint64_t bytes = 0;
};

// Reads on from such a token up to the elements, which end the array. Failures
// go to the cursor.
ArrayHead ReadArrayHead(Cursor& in, const Token& token);

struct Array {
  BlobSpec spec;
  std::vector<FileRange> ranges;  // Flax splits an array of over 1 GiB.
};

// The arrays of a whole file, with valid specs and distinct names. If it is one
// array, that is named `lone_name`. Fails as Serializer::Decode does.
absl::StatusOr<std::vector<Array>> ReadTree(Source& file,
                                            std::string_view lone_name,
                                            Findings& findings, Heap& heap);

}  // namespace tensorkeep::flax

#endif  // TENSORKEEP_SERIALIZERS_FLAX_TREE_H_
