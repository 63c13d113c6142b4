#include "tensorkeep/tensor/dtype.h"

#include <algorithm>
#include <array>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

constexpr auto kDTypes = [] {
  using enum DTypeKind;
  return std::to_array<DTypeInfo>({
      {DType::kBool, "bool", 1, 1, kBool},
      {DType::kUint8, "uint8", 1, 1, kUnsigned},
      {DType::kInt8, "int8", 1, 1, kSigned},
      {DType::kUint16, "uint16", 1, 2, kUnsigned},
      {DType::kInt16, "int16", 1, 2, kSigned},
      {DType::kUint32, "uint32", 1, 4, kUnsigned},
      {DType::kInt32, "int32", 1, 4, kSigned},
      {DType::kUint64, "uint64", 1, 8, kUnsigned},
      {DType::kInt64, "int64", 1, 8, kSigned},
      {DType::kFloat16, "float16", 1, 2, kFloat},
      {DType::kBfloat16, "bfloat16", 1, 2, kFloat},
      {DType::kFloat32, "float32", 1, 4, kFloat},
      {DType::kFloat64, "float64", 1, 8, kFloat},
      {DType::kComplex64, "complex64", 1, 8, kComplex},
      {DType::kComplex128, "complex128", 1, 16, kComplex},
      {DType::kFloat8E5m2, "float8_e5m2", 1, 1, kFloat},
      {DType::kFloat8E4m3fn, "float8_e4m3fn", 1, 1, kFloat},
      {DType::kFloat8E8m0fnu, "float8_e8m0fnu", 1, 1, kFloat},
      {DType::kFloat8E4m3fnuz, "float8_e4m3fnuz", 1, 1, kFloat},
      {DType::kFloat8E5m2fnuz, "float8_e5m2fnuz", 1, 1, kFloat},
      {DType::kFloat6E2m3fn, "float6_e2m3fn", 4, 3, kFloat},
      {DType::kFloat6E3m2fn, "float6_e3m2fn", 4, 3, kFloat},
      {DType::kFloat4E2m1fn, "float4_e2m1fn", 2, 1, kFloat},
      {DType::kString, "string", 1, 0, kString},
      {DType::kQ4_0, "q4_0", 32, 18, kBlock},
      {DType::kQ4_1, "q4_1", 32, 20, kBlock},
      {DType::kQ5_0, "q5_0", 32, 22, kBlock},
      {DType::kQ5_1, "q5_1", 32, 24, kBlock},
      {DType::kQ8_0, "q8_0", 32, 34, kBlock},
      {DType::kQ8_1, "q8_1", 32, 36, kBlock},
      {DType::kQ2K, "q2_k", 256, 84, kBlock},
      {DType::kQ3K, "q3_k", 256, 110, kBlock},
      {DType::kQ4K, "q4_k", 256, 144, kBlock},
      {DType::kQ5K, "q5_k", 256, 176, kBlock},
      {DType::kQ6K, "q6_k", 256, 210, kBlock},
      {DType::kQ8K, "q8_k", 256, 292, kBlock},
      {DType::kIq2Xxs, "iq2_xxs", 256, 66, kBlock},
      {DType::kIq2Xs, "iq2_xs", 256, 74, kBlock},
      {DType::kIq3Xxs, "iq3_xxs", 256, 98, kBlock},
      {DType::kIq1S, "iq1_s", 256, 50, kBlock},
      {DType::kIq4Nl, "iq4_nl", 32, 18, kBlock},
      {DType::kIq3S, "iq3_s", 256, 110, kBlock},
      {DType::kIq2S, "iq2_s", 256, 82, kBlock},
      {DType::kIq4Xs, "iq4_xs", 256, 136, kBlock},
      {DType::kIq1M, "iq1_m", 256, 56, kBlock},
      {DType::kTq1_0, "tq1_0", 256, 54, kBlock},
      {DType::kTq2_0, "tq2_0", 256, 66, kBlock},
      {DType::kMxfp4, "mxfp4", 32, 17, kBlock},
      {DType::kNvfp4, "nvfp4", 64, 36, kBlock},
      {DType::kQ1_0, "q1_0", 128, 18, kBlock},
      {DType::kQ2_0, "q2_0", 64, 18, kBlock},
  });
}();

static_assert(std::ranges::is_sorted(kDTypes, {}, &DTypeInfo::dtype) &&
                  static_cast<size_t>(kDTypes.back().dtype) + 1 ==
                      kDTypes.size(),
              "InfoOf indexes the table by the enum");

}  // namespace

std::span<const DTypeInfo> AllDTypes() { return kDTypes; }

const DTypeInfo& InfoOf(DType dtype) {
  return kDTypes.at(static_cast<size_t>(dtype));
}

absl::StatusOr<DType> ParseDType(std::string_view name) {
  const auto* info = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  if (info != kDTypes.end()) return info->dtype;
  return Error(Reason::kInvalidTensor,
               "unknown dtype {}; dtypes are spelled like float32, bfloat16, "
               "int64, bool and string",
               Quote(name));
}

}  // namespace tensorkeep
