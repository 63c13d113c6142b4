// The start of an npy file: a magic string, a version, a length, and then a
// Python dict that describes the array which follows.

#ifndef TENSORKEEP_SERIALIZERS_NPY_HEADER_H_
#define TENSORKEEP_SERIALIZERS_NPY_HEADER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/shape.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep::npy {

inline constexpr std::string_view kMagic = "\x93NUMPY";

struct TextType {
  uint32_t width = 0;  // In characters.
  bool utf32 = false;

  uint32_t item_bytes() const { return utf32 ? 4 * width : width; }
};

struct Header {
  DType dtype = DType::kUint8;
  std::optional<TextType> text;  // If the dtype is string.
  Shape shape;
  // These two are set only where they change the order of the bytes.
  bool column_major = false;
  bool big_endian = false;
  uint64_t data_offset = 0;
  uint64_t data_bytes = 0;

  bool in_place() const { return !column_major && !big_endian && !text; }
};

// Of "float32" or "bfloat16", as NumPy and ml_dtypes name their dtypes.
std::optional<DType> DTypeOfName(std::string_view name);

// Sets the dtype, the type of text and the byte order, from a string such as
// "<f4". kUnsupportedContent if no tensor has it.
absl::Status ParseDescr(std::string_view descr, Header& header);

// Where the data starts, from the first twelve bytes of a file, or all of a
// shorter one. Fails as ReadHeader does.
absl::StatusOr<uint64_t> DataOffset(std::string_view head, uint64_t file_size);

// The header of an array that fits in the file; `source` need only reach the
// data. kDamagedFile, or kUnsupportedContent for a dtype or version we lack.
absl::StatusOr<Header> ReadHeader(Source& source, uint64_t file_size);

bool HoldsDType(DType dtype);

// The bytes that numpy.save writes before the data. Requires HoldsDType(dtype).
std::string WriteHeader(DType dtype, const Shape& shape);

}  // namespace tensorkeep::npy

#endif  // TENSORKEEP_SERIALIZERS_NPY_HEADER_H_
