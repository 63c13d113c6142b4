#include "tensorkeep/serializers/pytorch/numpy.h"

#include <algorithm>
#include <bit>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/findings.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::pytorch {
namespace {

// What either way of pickling an array says.
struct ArrayFields {
  const Value* shape = nullptr;
  const Value* dtype = nullptr;
  const Value* data = nullptr;
  bool column_major = false;
};

std::optional<ArrayFields> FieldsOfArray(const Value& call) {
  const std::span<const Value* const> given = call.Arguments();
  if (call.CalleeName().ends_with("_frombuffer")) {
    // A fifth argument would give the order of the axes.
    if (given.size() != 4) return std::nullopt;
    return ArrayFields{given[2], given[1], given[0], given[3]->text == "F"};
  }
  // JAX passes on what NumPy would have been given.
  const Value* given_state =
      call.CalleeName().starts_with("jax.") && given.size() == 4 ? given[2]
                                                                 : call.state;
  if (given_state == nullptr || given_state->items.size() != 5)
    return std::nullopt;
  const std::vector<const Value*>& state = given_state->items;
  return ArrayFields{state[1], state[2], state[4], state[3]->integer != 0};
}

// As an npy file has it: "<f4".
std::string DescrOf(const Value& dtype) {
  if (dtype.Arguments().empty() || dtype.state == nullptr ||
      dtype.state->items.size() < 2)
    return "";
  const Value& code = *dtype.Arguments().front();
  const std::string& order = dtype.state->items[1]->text;
  constexpr std::string_view kLibrary = "ml_dtypes.";
  const std::string name = code.text.substr(
      code.GlobalName().starts_with(kLibrary) ? kLibrary.size() : 0, 64);
  return order.substr(0, 1) + name;
}

struct Spelling {
  const Value* value;
  bool as_utf8;
};

Spelling SpellingOf(const Value& bytes) {
  const bool encoded =
      bytes.CalleeName() == "_codecs.encode" && bytes.Arguments().size() == 2;
  return {encoded ? bytes.Arguments().front() : &bytes, encoded};
}

}  // namespace

const Value* ObjectsOfArray(const Value& call) {
  const std::optional<ArrayFields> fields = FieldsOfArray(call);
  return fields && fields->data->kind == Value::Kind::kList ? fields->data
                                                            : nullptr;
}

bool IsArrayOfText(const Value& call) {
  const std::optional<ArrayFields> fields = FieldsOfArray(call);
  npy::Header header;
  return fields && npy::ParseDescr(DescrOf(*fields->dtype), header).ok() &&
         header.text;
}

absl::StatusOr<PickledArray> ReadPickledArray(const Value& call) {
  const std::optional<ArrayFields> fields = FieldsOfArray(call);
  if (!fields || fields->shape->items.size() > kMaxRank)
    return Error(Reason::kUnsupportedContent,
                 "it is rebuilt in a way that is not known");
  const auto [data, as_utf8] = SpellingOf(*fields->data);
  PickledArray array{.data = data->range, .as_utf8 = as_utf8};
  npy::Header& header = array.header;
  TK_RETURN_IF_ERROR(npy::ParseDescr(DescrOf(*fields->dtype), header));
  for (const Value* size : fields->shape->items) {
    if (!size->is_count())
      return Error(Reason::kDamagedFile, "its shape is malformed");
    header.shape.push_back(size->integer);
  }
  header.column_major = fields->column_major;
  TK_ASSIGN_OR_RETURN(header.data_bytes,
                      OrDamaged(ByteSize(header.dtype, header.shape)));
  const uint64_t spelled = array.data.size;
  if (spelled < header.data_bytes ||
      spelled - header.data_bytes > (as_utf8 ? header.data_bytes : 0)) {
    return Error(Reason::kDamagedFile, "{} {} cannot be spelled in {} bytes",
                 NameOf(header.dtype), FormatShape(header.shape), spelled);
  }
  return array;
}

std::optional<std::string> TextOfScalar(const Value& call) {
  npy::Header header;
  if (call.Arguments().size() != 2 ||
      !npy::ParseDescr(DescrOf(*call.Arguments()[0]), header).ok() ||
      header.big_endian || header.text)
    return std::nullopt;
  const DTypeInfo& info = InfoOf(header.dtype);
  const auto [spelled, as_utf8] = SpellingOf(*call.Arguments()[1]);
  MemorySource text(Bytes(nullptr, spelled->text));
  Latin1Source decoded(text, info.block_bytes);
  Cursor in(as_utf8 ? static_cast<Source&>(decoded) : text);
  uint64_t bits = 0;
  in.Into(AsWritableChars(std::span(&bits, 1))
              .first(std::min<size_t>(info.block_bytes, sizeof bits)));
  if (!in.ok()) return std::nullopt;

  if (info.dtype == DType::kBool) return bits != 0 ? "True" : "False";
  if (info.dtype == DType::kFloat64)
    return TextOfFloat(std::bit_cast<double>(bits));
  if (info.dtype == DType::kFloat32)
    return TextOfFloat(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  if (info.kind == DTypeKind::kUnsigned) return std::to_string(bits);
  if (info.kind != DTypeKind::kSigned) return std::nullopt;
  const uint32_t unused = 64 - 8 * info.block_bytes;
  return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
}

absl::StatusOr<Bytes> Latin1Source::ReadAt(uint64_t offset) {
  if (offset < piece_offset_) {
    in_ = Cursor(text_);
    piece_ = {};
    piece_offset_ = 0;
  }
  while (offset - piece_offset_ >= piece_.size()) TK_RETURN_IF_ERROR(Advance());
  return piece_.Sub(offset - piece_offset_, piece_.size());
}

absl::Status Latin1Source::Advance() {
  piece_offset_ += std::exchange(piece_, {}).size();
  std::string bytes(std::min<uint64_t>(size_ - piece_offset_, 256 * kKiB),
                    '\0');
  bool sound = true;
  for (char& byte : bytes) {
    const uint8_t first = in_.Byte();
    const uint8_t second = first < 0x80 ? 0 : in_.Byte();
    sound = sound &&
            (first < 0x80 || ((first | 1) == 0xc3 && (second & 0xc0) == 0x80));
    byte =
        static_cast<char>(first < 0x80 ? first : first << 6 | (second & 0x3f));
  }
  if (!sound || (piece_offset_ + bytes.size() == size_ && in_.left() > 0)) {
    in_.Fail(
        Error(Reason::kDamagedFile, "the bytes of an array are misspelled"));
  }
  TK_RETURN_IF_ERROR(in_.status());
  piece_ = Bytes(std::move(bytes));
  return absl::OkStatus();
}

}  // namespace tensorkeep::pytorch
