#include "tensorkeep/serializers/hdf5/attributes.h"

#include <array>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/hdf5/types.h"

namespace tensorkeep::hdf5 {
namespace {

constexpr size_t kMaxAttributeBytes = 4 * kKiB + 1;

std::string BeforeZero(std::string_view text) {
  text = text.substr(0, kMaxAttributeBytes);
  return std::string(text.substr(0, text.find('\0')));
}

}  // namespace

absl::StatusOr<Metadata> TextAttributes::Of(const Object& object) {
  Metadata texts;
  for (const Message& message : object.messages) {
    if (message.type != Message::Type::kAttribute || message.shared) continue;
    const absl::Status status = Add(message.data, texts);
    if (!BlamesFile(status)) TK_RETURN_IF_ERROR(status);
  }
  return texts;
}

absl::Status TextAttributes::Add(std::string_view message, Metadata& texts) {
  Cursor in(message);
  const uint8_t version = in.Byte();
  const bool shares_parts = in.Byte() != 0;
  const auto sizes = in.Fixed<std::array<uint16_t, 3>>();
  if (version == 3) in.Skip(1);  // The encoding of the name.
  const auto field = [&](size_t index) {
    return in.String(version == 1 ? RoundUp(sizes.at(index), 8)
                                  : sizes.at(index));
  };
  const std::string name = BeforeZero(field(0));
  TK_ASSIGN_OR_RETURN(const Datatype type, ParseDatatype(field(1)));
  TK_ASSIGN_OR_RETURN(const Shape shape, ParseDataspace(field(2)));
  if (shares_parts || !shape.empty()) return absl::OkStatus();

  if (type.kind == Datatype::Kind::kFixedText) {
    texts[name] = BeforeZero(in.String(type.bytes));
  } else if (type.kind == Datatype::Kind::kVariableText) {
    in.Skip(sizeof(uint32_t));  // Its length.
    TK_ASSIGN_OR_RETURN(const Collection* collection,
                        FindCollection(in.Fixed<uint64_t>()));
    const auto found = collection->find(in.Fixed<uint32_t>());
    if (found == collection->end()) return Malformed("attribute");
    TK_RETURN_IF_ERROR(file_.heap().Take(found->second.size()));
    texts[name] = found->second;
  }
  return absl::OkStatus();
}

absl::StatusOr<const TextAttributes::Collection*>
TextAttributes::FindCollection(uint64_t address) {
  constexpr uint64_t kPrefixBytes = 16;
  const auto [known, fresh] = collections_.try_emplace(address);
  if (!fresh) return &known->second;
  TK_ASSIGN_OR_RETURN(const std::string prefix,
                      file_.ReadAfter("GCOL", address, kPrefixBytes));
  TK_ASSIGN_OR_RETURN(
      const std::string bytes,
      file_.Read(address,
                 Cursor(std::string_view(prefix).substr(4)).Fixed<uint64_t>()));
  Cursor in(bytes);
  in.Skip(kPrefixBytes);
  // The number 0 marks the free space at the end.
  while (const auto number = in.Fixed<uint16_t>()) {
    in.Skip(6);
    const std::string text = in.String(in.Fixed<uint64_t>());
    TK_RETURN_IF_ERROR(file_.heap().Take(sizeof(Collection::value_type)));
    if (in.ok()) known->second[number] = BeforeZero(text);
    in.Skip(RoundUp(text.size(), 8) - text.size());
  }
  return &known->second;
}

}  // namespace tensorkeep::hdf5
