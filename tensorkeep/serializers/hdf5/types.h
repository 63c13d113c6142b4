// The element types and shapes of datasets and attributes. All functions are
// pure.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_TYPES_H_
#define TENSORKEEP_SERIALIZERS_HDF5_TYPES_H_

#include <cstdint>
#include <string_view>
#include "absl/status/statusor.h"
#include "tensorkeep/tensor/dtype.h"
#include "tensorkeep/tensor/shape.h"

namespace tensorkeep::hdf5 {

struct Datatype {
  enum class Kind : uint8_t {
    kNumber,        // Of `dtype`.
    kOpaque,        // Bytes that HDF5 knows nothing of.
    kFixedText,     // Padded to `bytes`.
    kVariableText,  // A reference to a heap.
  };

  Kind kind = Kind::kNumber;
  uint32_t bytes = 0;
  DType dtype = DType::kUint8;
  bool big_endian = false;
};

// Both take the data of a message. kDamagedFile, or kUnsupportedContent for
// what no tensor has.
absl::StatusOr<Datatype> ParseDatatype(std::string_view message);
absl::StatusOr<Shape> ParseDataspace(std::string_view message);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_TYPES_H_
