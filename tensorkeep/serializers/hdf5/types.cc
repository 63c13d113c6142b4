#include "tensorkeep/serializers/hdf5/types.h"

#include <array>
#include <optional>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/hdf5/file.h"

namespace tensorkeep::hdf5 {
namespace {

enum class TypeClass : uint8_t {
  kInteger = 0,
  kFloat = 1,
  kString = 3,
  kOpaque = 5,
  kEnum = 8,
  kVariable = 9
};

constexpr uint32_t kBigEndianBit = 0x01;
constexpr uint32_t kSignedBit = 0x08;
constexpr uint32_t kVaxOrderBit = 0x40;

struct TypeHead {
  TypeClass type_class;
  uint32_t bits;  // Their meaning depends on the class.
  uint32_t bytes;

  static TypeHead Read(Cursor& in) {
    return {static_cast<TypeClass>(in.Byte() & 0x0f),
            static_cast<uint32_t>(ReadNumber(in, 3)), in.Fixed<uint32_t>()};
  }
};

std::optional<DType> IntegerOf(const TypeHead& head) {
  const DTypeKind kind =
      (head.bits & kSignedBit) != 0 ? DTypeKind::kSigned : DTypeKind::kUnsigned;
  for (const DTypeInfo& info : AllDTypes()) {
    if (info.kind == kind && info.block_bytes == head.bytes) return info.dtype;
  }
  return std::nullopt;
}

// HDF5 describes a float by where its fields lie.
std::optional<DType> ReadFloat(const TypeHead& head, Cursor& in) {
  struct Layout {
    DType dtype;
    uint8_t exponent_bits;
    uint8_t mantissa_bits;
  };
  constexpr auto kLayouts = std::to_array<Layout>({{DType::kFloat16, 5, 10},
                                                   {DType::kBfloat16, 8, 7},
                                                   {DType::kFloat32, 8, 23},
                                                   {DType::kFloat64, 11, 52}});
  const auto fields = in.Fixed<std::array<uint8_t, 4>>();
  const auto bias = in.Fixed<uint32_t>();
  for (const auto& [dtype, exponent, mantissa] : kLayouts) {
    if (fields == std::array<uint8_t, 4>{mantissa, exponent, 0, mantissa} &&
        bias == (1U << (exponent - 1)) - 1 &&
        head.bytes == InfoOf(dtype).block_bytes &&
        (head.bits & kVaxOrderBit) == 0) {
      return dtype;
    }
  }
  return std::nullopt;
}

absl::StatusOr<Datatype> ReadNumberType(const TypeHead& head, Cursor& in) {
  const auto first_bit = in.Fixed<uint16_t>();
  const auto precision = in.Fixed<uint16_t>();
  const std::optional<DType> dtype = head.type_class == TypeClass::kFloat
                                         ? ReadFloat(head, in)
                                         : IntegerOf(head);
  if (!in.ok()) return Malformed("type");
  if (!dtype || first_bit != 0 || precision != 8 * head.bytes) {
    return Error(Reason::kUnsupportedContent,
                 "no tensor has its numbers of {} bits", precision);
  }
  return Datatype{
      .bytes = head.bytes,
      .dtype = *dtype,
      .big_endian = (head.bits & kBigEndianBit) != 0 && head.bytes > 1};
}

// h5py writes bool as an enumeration, and reads any other as its integers.
absl::StatusOr<Datatype> ReadEnumType(const TypeHead& head, Cursor& in) {
  const TypeHead base = TypeHead::Read(in);
  if (base.type_class != TypeClass::kInteger) return Malformed("type");
  TK_ASSIGN_OR_RETURN(Datatype type, ReadNumberType(base, in));
  std::string rest = in.String(in.left());
  std::erase(rest, '\0');  // Names are padded in some versions.
  if (head.bits == 2 && type.bytes == 1 && rest == "FALSETRUE\x01")
    type.dtype = DType::kBool;
  return type;
}

}  // namespace

absl::StatusOr<Datatype> ParseDatatype(std::string_view message) {
  Cursor in(message);
  const TypeHead head = TypeHead::Read(in);
  if (!in.ok()) return Malformed("type");
  switch (head.type_class) {
    case TypeClass::kInteger:
    case TypeClass::kFloat:
      return ReadNumberType(head, in);
    case TypeClass::kEnum:
      return ReadEnumType(head, in);
    case TypeClass::kOpaque:
      return Datatype{Datatype::Kind::kOpaque, head.bytes};
    case TypeClass::kString:
      return Datatype{Datatype::Kind::kFixedText, head.bytes};
    case TypeClass::kVariable:
      if ((head.bits & 0x0f) == 1)
        return Datatype{Datatype::Kind::kVariableText, head.bytes};
  }
  return Error(Reason::kUnsupportedContent,
               "its elements are not plain numbers");
}

absl::StatusOr<Shape> ParseDataspace(std::string_view message) {
  constexpr uint8_t kNullSpace = 2;
  Cursor in(message);
  const uint8_t version = in.Byte();
  Shape shape(in.Byte());
  in.Skip(1);  // Flags, which tell of what follows the sizes.
  if (version == 1) {
    in.Skip(5);
  } else if (version != 2 || in.Byte() == kNullSpace) {
    return Error(Reason::kUnsupportedContent, "it has no shape");
  }
  for (uint64_t& size : shape) size = in.Fixed<uint64_t>();
  if (!in.ok()) return Malformed("shape");
  return shape;
}

}  // namespace tensorkeep::hdf5
