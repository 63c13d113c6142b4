#include "tensorkeep/serializers/npy/header.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/dtype_codes.h"
#include "tensorkeep/serializers/npy/literal.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::npy {
namespace {

using Kind = Literal::Kind;

constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kMaxPrefixBytes = kLengthOffset + 4;

// Only a structured dtype needs more.
constexpr uint64_t kMaxHeaderBytes = 64 * kKiB;

// Limits the width of a text item, since each is read into memory whole.
constexpr uint64_t kMaxTextWidth = kMiB;

// NumPy aligns the data, and leaves room for the first dimension to grow.
constexpr size_t kAlignmentBytes = 64;
constexpr size_t kFirstDimensionDigits = 21;

constexpr auto kSpellings = std::to_array<DTypeCode<std::string_view>>({
    {"b1", DType::kBool},
    {"u1", DType::kUint8},
    {"i1", DType::kInt8},
    {"u2", DType::kUint16},
    {"i2", DType::kInt16},
    {"u4", DType::kUint32},
    {"i4", DType::kInt32},
    {"u8", DType::kUint64},
    {"i8", DType::kInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

// The length takes two bytes in version 1, and four from then on.
size_t PrefixBytes(std::string_view head) {
  const bool version1 = head.size() > kMagic.size() && head[kMagic.size()] == 1;
  return version1 ? kLengthOffset + 2 : kMaxPrefixBytes;
}

// Null unless `dict` has this key.
const Literal* Lookup(const Literal& dict, std::string_view key) {
  for (size_t i = 0; i < dict.items.size(); i += 2) {
    if (dict.items[i].text == key) return &dict.items[i + 1];
  }
  return nullptr;
}

absl::Status ReadDType(const Literal& descr, Header& header) {
  if (descr.kind == Kind::kList || descr.kind == Kind::kTuple) {
    return Error(Reason::kUnsupportedContent,
                 "a structured array is not a tensor");
  }
  if (descr.kind != Kind::kString)
    return Error(Reason::kDamagedFile, "descr is not a dtype");
  return ParseDescr(descr.text, header);
}

absl::StatusOr<Shape> ReadShape(const Literal& tuple) {
  Shape shape;
  for (const Literal& item : tuple.items) {
    const std::optional<uint64_t> size = ParseUint(item.text);
    if (item.kind == Kind::kInteger && size) shape.push_back(*size);
  }
  if (tuple.kind == Kind::kTuple && shape.size() == tuple.items.size()) {
    return shape;
  }
  return Error(Reason::kDamagedFile,
               "shape is not a tuple of unsigned 64-bit integers");
}

absl::StatusOr<uint64_t> DataBytes(const Header& header) {
  if (!header.text) return ByteSize(header.dtype, header.shape);
  TK_ASSIGN_OR_RETURN(const uint64_t count, ElementCount(header.shape));
  return ByteSize(DType::kUint8, {count, header.text->item_bytes()});
}

absl::StatusOr<Header> ReadDict(std::string_view text) {
  TK_ASSIGN_OR_RETURN(const Literal dict, ParseLiteral(text));
  const bool three_keys = dict.kind == Kind::kDict && dict.items.size() == 6;
  const Literal* descr = three_keys ? Lookup(dict, "descr") : nullptr;
  const Literal* order = three_keys ? Lookup(dict, "fortran_order") : nullptr;
  const Literal* shape = three_keys ? Lookup(dict, "shape") : nullptr;
  if (descr == nullptr || order == nullptr || shape == nullptr) {
    return Error(
        Reason::kDamagedFile,
        "the header is not a dict of just descr, fortran_order and shape");
  }
  if (order->kind != Kind::kBool) {
    return Error(Reason::kDamagedFile,
                 "fortran_order is neither True nor False");
  }
  Header header;
  TK_ASSIGN_OR_RETURN(header.shape, ReadShape(*shape));
  TK_RETURN_IF_ERROR(ReadDType(*descr, header));
  TK_ASSIGN_OR_RETURN(header.data_bytes, OrDamaged(DataBytes(header)));
  const auto long_dimensions = std::ranges::count_if(
      header.shape, [](uint64_t size) { return size > 1; });
  header.column_major =
      order->text == "True" && long_dimensions > 1 && header.data_bytes > 0;
  header.big_endian = header.big_endian && header.data_bytes > 0;
  if (header.text && header.column_major) {
    return Error(Reason::kUnsupportedContent,
                 "text in Fortran order is not read");
  }
  return header;
}

}  // namespace

std::optional<DType> DTypeOfName(std::string_view name) {
  const absl::StatusOr<DType> dtype = ParseDType(name);
  // NumPy gives a whole byte to a smaller float, and we pack those.
  if (!dtype.ok() || InfoOf(*dtype).block_elements > 1 ||
      *dtype == DType::kString)
    return std::nullopt;
  return *dtype;
}

absl::Status ParseDescr(std::string_view descr, Header& header) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) {
    return Error(Reason::kUnsupportedContent,
                 "an object array is a pickle, which is never loaded");
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    const uint64_t width = ParseUint(code.substr(1)).value_or(0);
    if (width > 0 && width <= kMaxTextWidth) {
      header.dtype = DType::kString;
      header.text = {static_cast<uint32_t>(width), code.starts_with('U')};
      header.big_endian = descr.starts_with(">U");
      return absl::OkStatus();
    }
  }
  std::optional<DType> dtype = FindDType(kSpellings, code);
  if (!dtype) dtype = DTypeOfName(code);
  // Raw bytes have no order, and are "|V2". With one, it is the only number of
  // two bytes that NumPy lacks, as JAX and MLX write it.
  if (descr == "<V2" || descr == ">V2") dtype = DType::kBfloat16;
  if (!dtype)
    return Error(Reason::kUnsupportedContent, "no tensor has NumPy's dtype {}",
                 Quote(descr));
  header.dtype = *dtype;
  header.big_endian =
      descr.starts_with('>') && InfoOf(header.dtype).block_bytes > 1;
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> DataOffset(std::string_view head, uint64_t file_size) {
  if (!kMagic.starts_with(head.substr(0, kMagic.size()))) {
    return Error(Reason::kDamagedFile,
                 "not an npy file: it does not start with {}", Quote(kMagic));
  }
  const size_t prefix = PrefixBytes(head);
  if (head.size() < prefix) {
    return Error(Reason::kDamagedFile,
                 "truncated: {} bytes are too few for an npy file", file_size);
  }
  const auto major = static_cast<uint8_t>(head[kMagic.size()]);
  const auto minor = static_cast<uint8_t>(head[kMagic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    return Error(Reason::kUnsupportedContent,
                 "npy version {}.{} is not 1.0, 2.0 or 3.0", major, minor);
  }
  uint32_t length = 0;
  std::memcpy(&length, &head[kLengthOffset], prefix - kLengthOffset);
  if (length > file_size - prefix) {
    return Error(Reason::kDamagedFile,
                 "truncated: the header takes {} bytes, but only {} follow",
                 length, file_size - prefix);
  }
  if (length > kMaxHeaderBytes) {
    return Error(Reason::kUnsupportedContent,
                 "its header of {} is above the limit of {}",
                 FormatBytes(length), FormatBytes(kMaxHeaderBytes));
  }
  return prefix + length;
}

absl::StatusOr<Header> ReadHeader(Source& source, uint64_t file_size) {
  TK_ASSIGN_OR_RETURN(
      const std::string head,
      source.ReadString(0, std::min<uint64_t>(file_size, kMaxPrefixBytes)));
  TK_ASSIGN_OR_RETURN(const uint64_t data, DataOffset(head, file_size));
  const size_t prefix = PrefixBytes(head);
  TK_ASSIGN_OR_RETURN(const std::string text,
                      source.ReadString(prefix, data - prefix));
  TK_ASSIGN_OR_RETURN(Header header, ReadDict(text));
  header.data_offset = data;
  if (header.data_bytes > file_size - data) {
    return Error(
        Reason::kDamagedFile,
        "truncated: {} {} takes {} bytes, but only {} follow the header",
        NameOf(header.dtype), FormatShape(header.shape), header.data_bytes,
        file_size - data);
  }
  return header;
}

bool HoldsDType(DType dtype) { return FindCode(kSpellings, dtype).has_value(); }

std::string WriteHeader(DType dtype, const Shape& shape) {
  std::string dict = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      InfoOf(dtype).block_bytes == 1 ? '|' : '<',
      FindCode(kSpellings, dtype).value_or(""), fmt::join(shape, ", "),
      shape.size() == 1 ? "," : "");
  if (!shape.empty()) {
    dict.append(kFirstDimensionDigits - std::to_string(shape[0]).size(), ' ');
  }
  // Version 1 always has room, since the rank is limited.
  const size_t unpadded = kLengthOffset + 2 + dict.size() + 1;
  dict.append(kAlignmentBytes - unpadded % kAlignmentBytes, ' ');
  dict += '\n';
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(dict.size()),
             static_cast<char>(dict.size() >> 8)};
  return header + dict;
}

}  // namespace tensorkeep::npy
