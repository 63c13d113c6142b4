#include "tensorkeep/serializers/gguf/types.h"

#include <array>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/dtype_codes.h"

namespace tensorkeep::gguf {
namespace {

constexpr auto kCodes = std::to_array<DTypeCode<uint32_t>>({
    {0, DType::kFloat32},   {1, DType::kFloat16},  {2, DType::kQ4_0},
    {3, DType::kQ4_1},      {6, DType::kQ5_0},     {7, DType::kQ5_1},
    {8, DType::kQ8_0},      {10, DType::kQ2K},     {11, DType::kQ3K},
    {12, DType::kQ4K},      {13, DType::kQ5K},     {14, DType::kQ6K},
    {15, DType::kQ8K},      {16, DType::kIq2Xxs},  {17, DType::kIq2Xs},
    {18, DType::kIq3Xxs},   {19, DType::kIq1S},    {20, DType::kIq4Nl},
    {21, DType::kIq3S},     {22, DType::kIq2S},    {23, DType::kIq4Xs},
    {24, DType::kInt8},     {25, DType::kInt16},   {26, DType::kInt32},
    {27, DType::kInt64},    {28, DType::kFloat64}, {29, DType::kIq1M},
    {30, DType::kBfloat16}, {34, DType::kTq1_0},   {35, DType::kTq2_0},
    {39, DType::kMxfp4},    {40, DType::kNvfp4},   {41, DType::kQ1_0},
    {42, DType::kQ2_0},
});

// ggml's scratch type for dot products, which no quantizer saves.
constexpr uint32_t kScratchCode = 9;

}  // namespace

absl::StatusOr<DType> DTypeOfCode(uint32_t code) {
  if (const auto dtype = FindDType(kCodes, code)) return *dtype;
  if (code == kScratchCode) {
    return Error(Reason::kUnsupportedContent,
                 "writers disagree on whether a q8_1 block has 36 or 40 bytes");
  }
  return Error(Reason::kUnsupportedContent, "ggml type {} is unknown", code);
}

std::optional<uint32_t> CodeOf(DType dtype) { return FindCode(kCodes, dtype); }

BigEndianForm BigEndianFormOf(DType dtype) {
  const DTypeInfo& info = InfoOf(dtype);
  // The scales of these two are single bytes.
  if (info.block_bytes == 1 || dtype == DType::kMxfp4 || dtype == DType::kNvfp4)
    return BigEndianForm::kSame;
  return info.block_elements == 1 ? BigEndianForm::kSwapped
                                  : BigEndianForm::kUnknown;
}

}  // namespace tensorkeep::gguf
