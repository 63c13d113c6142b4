// Element types. All functions are pure.

#ifndef TENSORKEEP_TENSOR_DTYPE_H_
#define TENSORKEEP_TENSOR_DTYPE_H_

#include <complex>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace tensorkeep {

// Stored and sent by name, never by number.
enum class DType : uint8_t {
  kBool,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E5m2,
  kFloat8E4m3fn,
  kFloat8E8m0fnu,
  kFloat8E4m3fnuz,
  kFloat8E5m2fnuz,
  kFloat6E2m3fn,
  kFloat6E3m2fn,
  kFloat4E2m1fn,
  kString,
  // GGUF's block types, under its own names.
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ8_0,
  kQ8_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
  kQ8K,
  kIq2Xxs,
  kIq2Xs,
  kIq3Xxs,
  kIq1S,
  kIq4Nl,
  kIq3S,
  kIq2S,
  kIq4Xs,
  kIq1M,
  kTq1_0,
  kTq2_0,
  kMxfp4,
  kNvfp4,
  kQ1_0,
  kQ2_0,
};

// python/tensorkeep/_dtypes.py relies on the order.
enum class DTypeKind : uint8_t {
  kBool,
  kUnsigned,
  kSigned,
  kFloat,
  kComplex,
  kString,
  kBlock,  // GGUF's quantized blocks.
};

// A row of the table of dtypes, which the Python package also reads.
//
// Sizes count in blocks: the fewest elements that fill whole bytes. That is one
// element for most types, two for 4-bit floats, and 32 or more for GGUF's.
struct DTypeInfo {
  DType dtype;
  std::string_view name;  // As NumPy, ml_dtypes and PyTorch spell it.
  uint32_t block_elements;
  uint32_t block_bytes;  // 0 for strings, which have no fixed size.
  DTypeKind kind;

  // GGUF's blocks never span two rows; packed 4- and 6-bit floats may.
  bool blocks_stay_in_rows() const { return kind == DTypeKind::kBlock; }
};

std::span<const DTypeInfo> AllDTypes();
const DTypeInfo& InfoOf(DType dtype);
inline std::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }

// kInvalidTensor for an unknown name.
absl::StatusOr<DType> ParseDType(std::string_view name);

// The bits of the 16-bit floats, for which C++20 has no types.
struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

// The dtype of C++ type T. Specialize it for your own half-precision type.
template <typename T>
struct DTypeOf;

template <DType kDType>
struct DTypeIs {
  static constexpr DType kValue = kDType;
};

template <>
struct DTypeOf<bool> : DTypeIs<DType::kBool> {};
template <>
struct DTypeOf<uint8_t> : DTypeIs<DType::kUint8> {};
template <>
struct DTypeOf<int8_t> : DTypeIs<DType::kInt8> {};
template <>
struct DTypeOf<uint16_t> : DTypeIs<DType::kUint16> {};
template <>
struct DTypeOf<int16_t> : DTypeIs<DType::kInt16> {};
template <>
struct DTypeOf<uint32_t> : DTypeIs<DType::kUint32> {};
template <>
struct DTypeOf<int32_t> : DTypeIs<DType::kInt32> {};
template <>
struct DTypeOf<uint64_t> : DTypeIs<DType::kUint64> {};
template <>
struct DTypeOf<int64_t> : DTypeIs<DType::kInt64> {};
template <>
struct DTypeOf<Float16> : DTypeIs<DType::kFloat16> {};
template <>
struct DTypeOf<Bfloat16> : DTypeIs<DType::kBfloat16> {};
template <>
struct DTypeOf<float> : DTypeIs<DType::kFloat32> {};
template <>
struct DTypeOf<double> : DTypeIs<DType::kFloat64> {};
template <>
struct DTypeOf<std::complex<float>> : DTypeIs<DType::kComplex64> {};
template <>
struct DTypeOf<std::complex<double>> : DTypeIs<DType::kComplex128> {};

template <typename T>
inline constexpr DType kDTypeOf = DTypeOf<std::remove_cv_t<T>>::kValue;

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_DTYPE_H_
