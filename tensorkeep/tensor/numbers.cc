#include "tensorkeep/tensor/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/vectorized.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct SmallFloat {
  enum class Specials : uint8_t {
    kIeee,
    kNanIsAllOnes,
    kNanIsNegativeZero,
  };

  // The value of each pattern of bits.
  std::vector<float> Values() const {
    const uint32_t sign = 1U << (exponent_bits + fraction_bits);
    const uint32_t unit = 1U << fraction_bits;
    std::vector<float> values(size_t{2} * sign);
    for (uint32_t bits = 0; bits < sign; ++bits) {
      const int exponent = static_cast<int>(bits / unit);
      float value = std::ldexp(
          static_cast<float>(bits % unit + (exponent > 0 ? unit : 0)),
          std::max(exponent, 1) - bias - fraction_bits);
      if (specials == Specials::kIeee && bits >= sign - unit) {
        value = bits % unit == 0 ? HUGE_VALF : kNan;
      }
      if (specials == Specials::kNanIsAllOnes && bits == sign - 1) value = kNan;
      values[bits] = value;
      values[bits + sign] = -value;
    }
    if (specials == Specials::kNanIsNegativeZero) values[sign] = kNan;
    return values;
  }

  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;
};

template <typename T>
T NumberAt(std::string_view bytes, size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T, typename Convert>
void ReadEach(std::string_view bytes, double* out, Convert convert) {
  RunVectorized([=] {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i)
      out[i] = static_cast<double>(convert(NumberAt<T>(bytes, i)));
  });
}

template <typename T>
void ReadAs(std::string_view bytes, double* out) {
  ReadEach<T>(bytes, out, [](T value) { return value; });
}

template <typename T, SmallFloat kFormat>
void ReadSmall(std::string_view bytes, double* out) {
  static const auto* const kValues = new std::vector(kFormat.Values());
  ReadEach<T>(bytes, out, [](T bits) { return (*kValues)[bits]; });
}

// It has no branch, so that it runs in vectors. Doubles that are not negative
// have the order of their bits.
template <typename Changed>
void CompareEach(std::span<const double> before, const double* after,
                 Changed changed, Differences& sum) {
  RunVectorized([&] {
    constexpr double kMax = std::numeric_limits<double>::max();
    int64_t changes = 0;
    int64_t nonfinite = 0;
    auto largest = std::bit_cast<int64_t>(sum.largest);
    for (size_t i = 0; i < before.size(); ++i) {
      const int64_t differs = changed(i);
      const int64_t finite = int64_t{std::abs(before[i]) <= kMax} &
                             int64_t{std::abs(after[i]) <= kMax};
      changes += differs;
      nonfinite += differs & ~finite;
      largest = std::max(
          largest,
          std::bit_cast<int64_t>(std::abs(before[i] - after[i])) & -finite);
    }
    sum = {sum.changed + changes, sum.nonfinite + nonfinite,
           std::bit_cast<double>(largest)};
  });
}

// An inexact result gets an odd last bit, so that rounding it again to 16 bits
// gives what rounding `value` once would.
float NarrowToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  const uint32_t past = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - past) | 1);
}

uint16_t ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return 0x7fc0;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

uint16_t ToFloat16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
  const uint32_t bits = std::bit_cast<uint32_t>(size) - ((127 - 15) << 23);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

template <typename Convert>
void WriteEach(std::span<const double> values, char* out, Convert convert) {
  for (const double value : values) {
    const auto converted = convert(value);
    std::memcpy(out, &converted, sizeof converted);
    out += sizeof converted;
  }
}

void WriteFloats(std::span<const double> values, DType dtype, char* out) {
  if (dtype == DType::kBfloat16) {
    WriteEach(values, out, [](double v) { return ToBfloat16(NarrowToOdd(v)); });
  } else if (dtype == DType::kFloat16) {
    WriteEach(values, out, [](double v) { return ToFloat16(NarrowToOdd(v)); });
  } else if (dtype == DType::kFloat32) {
    WriteEach(values, out, [](double v) { return static_cast<float>(v); });
  } else {
    WriteEach(values, out, [](double value) { return value; });
  }
}

class CastSource final : public Source {
 public:
  CastSource(std::unique_ptr<Source> source, DType from, DType to)
      : source_(std::move(source)), from_(from), to_(to) {}

  uint64_t size() const override { return source_->size() / in_ * out_; }

  // Reads up to the next chunk boundary of the cast tensor.
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    const uint64_t first = offset / out_;
    const uint64_t end =
        std::min(size(), (offset / kMaxChunkBytes + 1) * kMaxChunkBytes) / out_;
    TK_ASSIGN_OR_RETURN(const Buffer cast,
                        HostDevice().Allocate((end - first) * out_));
    std::array<double, 1024> values{};
    for (uint64_t at = first; at < end;) {
      TK_ASSIGN_OR_RETURN(const Bytes read, source_->ReadAt(at * in_));
      for (std::string_view rest = read.view().substr(0, (end - at) * in_);
           !rest.empty();) {
        const std::string_view some = rest.substr(0, values.size() * in_);
        ReadNumbers(from_, some, values.data());
        WriteFloats(std::span(values).first(some.size() / in_), to_,
                    cast.data() + (at - first) * out_);
        at += some.size() / in_;
        rest.remove_prefix(some.size());
      }
    }
    return cast.bytes().Sub(offset % out_, cast.size());
  }

 private:
  const std::unique_ptr<Source> source_;
  const DType from_;
  const DType to_;
  const size_t in_ = NumberBytes(from_);
  const size_t out_ = NumberBytes(to_);
};

constexpr std::array kCastTargets = {DType::kFloat16, DType::kBfloat16,
                                     DType::kFloat32, DType::kFloat64};

}  // namespace

size_t NumberBytes(DType dtype) {
  const DTypeInfo& info = InfoOf(dtype);
  if (info.block_elements != 1) return 0;
  return info.block_bytes / (info.kind == DTypeKind::kComplex ? 2 : 1);
}

void ReadNumbers(DType dtype, std::string_view bytes, double* out) {
  using enum SmallFloat::Specials;
  switch (dtype) {
    case DType::kBool:
      return ReadEach<uint8_t>(bytes, out, [](uint8_t b) { return b != 0; });
    case DType::kUint8:
      return ReadAs<uint8_t>(bytes, out);
    case DType::kInt8:
      return ReadAs<int8_t>(bytes, out);
    case DType::kUint16:
      return ReadAs<uint16_t>(bytes, out);
    case DType::kInt16:
      return ReadAs<int16_t>(bytes, out);
    case DType::kUint32:
      return ReadAs<uint32_t>(bytes, out);
    case DType::kInt32:
      return ReadAs<int32_t>(bytes, out);
    case DType::kUint64:
      return ReadAs<uint64_t>(bytes, out);
    case DType::kInt64:
      return ReadAs<int64_t>(bytes, out);
    case DType::kFloat32:
    case DType::kComplex64:
      return ReadAs<float>(bytes, out);
    case DType::kFloat64:
    case DType::kComplex128:
      return ReadAs<double>(bytes, out);
    case DType::kBfloat16:
      return ReadEach<uint16_t>(bytes, out, [](uint32_t bits) {
        return std::bit_cast<float>(bits << 16);
      });
    case DType::kFloat16:
      return ReadSmall<uint16_t, SmallFloat{5, 10, 15, kIeee}>(bytes, out);
    case DType::kFloat8E5m2:
      return ReadSmall<uint8_t, SmallFloat{5, 2, 15, kIeee}>(bytes, out);
    case DType::kFloat8E4m3fn:
      return ReadSmall<uint8_t, SmallFloat{4, 3, 7, kNanIsAllOnes}>(bytes, out);
    case DType::kFloat8E4m3fnuz:
      return ReadSmall<uint8_t, SmallFloat{4, 3, 8, kNanIsNegativeZero}>(bytes,
                                                                         out);
    case DType::kFloat8E5m2fnuz:
      return ReadSmall<uint8_t, SmallFloat{5, 2, 16, kNanIsNegativeZero}>(bytes,
                                                                          out);
    case DType::kFloat8E8m0fnu:
      return ReadEach<uint8_t>(bytes, out, [](int bits) {
        return bits == 255 ? kNan : std::ldexp(1.0F, bits - 127);
      });
    default:
      return;
  }
}

void AddDifferences(DType from, std::string_view before, DType to,
                    std::string_view after, Differences& sum) {
  constexpr size_t kWindow = 1024;  // Both sides stay in the first cache.
  std::array<double, kWindow> a{};
  std::array<double, kWindow> b{};
  while (!before.empty()) {
    const std::string_view old_bytes =
        before.substr(0, kWindow * NumberBytes(from));
    const std::string_view new_bytes =
        after.substr(0, kWindow * NumberBytes(to));
    before.remove_prefix(old_bytes.size());
    after.remove_prefix(new_bytes.size());
    if (from == to && old_bytes == new_bytes) continue;
    ReadNumbers(from, old_bytes, a.data());
    ReadNumbers(to, new_bytes, b.data());
    const auto compare = [&](auto changed) {
      CompareEach(std::span(a).first(old_bytes.size() / NumberBytes(from)),
                  b.data(), changed, sum);
    };
    const auto by_bits = [&]<typename T>(T /*type*/) {
      compare([=](size_t i) {
        return NumberAt<T>(old_bytes, i) != NumberAt<T>(new_bytes, i);
      });
    };
    switch (from == to ? NumberBytes(from) : 0) {
      case 1:
        by_bits(uint8_t{});
        break;
      case 2:
        by_bits(uint16_t{});
        break;
      case 4:
        by_bits(uint32_t{});
        break;
      case 8:
        by_bits(uint64_t{});
        break;
      default:
        compare([&](size_t i) {
          return a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]));
        });
    }
  }
}

bool CanCastFrom(DType dtype) {
  return InfoOf(dtype).kind == DTypeKind::kFloat && NumberBytes(dtype) > 0;
}

absl::StatusOr<DType> ParseCastTarget(std::string_view name) {
  for (const DType dtype : kCastTargets) {
    if (NameOf(dtype) == name) return dtype;
  }
  return Error(Reason::kInvalidRequest,
               "a read can cast to float16, bfloat16, float32 or float64, but "
               "not to {}",
               Quote(name));
}

std::unique_ptr<Source> Cast(std::unique_ptr<Source> source, DType from,
                             DType to) {
  if (from == to) return source;
  return std::make_unique<CastSource>(std::move(source), from, to);
}

}  // namespace tensorkeep
