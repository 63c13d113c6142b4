#include "tensorkeep/serializers/flax/msgpack.h"

#include <bit>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/findings.h"

namespace tensorkeep::flax {
namespace {

using TokenKind = Token::Kind;

uint64_t ReadBigEndian(Cursor& in, int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value = value << 8 | in.Byte();
  return value;
}

Token CountToken(uint64_t count) {
  return {TokenKind::kCount, count, std::to_string(count)};
}

Token SignedToken(uint64_t bits, int bytes) {
  const int unused = 64 - 8 * bytes;
  const int64_t number = static_cast<int64_t>(bits << unused) >> unused;
  if (number >= 0) return CountToken(number);
  return {.kind = TokenKind::kScalar, .text = std::to_string(number)};
}

Token ExtensionToken(Cursor& in, uint64_t size) {
  return {.kind = TokenKind::kExtension,
          .size = size,
          .extension = static_cast<int8_t>(in.Byte())};
}

}  // namespace

Token ReadToken(Cursor& in) {
  const uint8_t tag = in.Byte();
  if (!in.ok()) return {};
  if (tag < 0x80) return CountToken(tag);
  if (tag < 0x90) return {TokenKind::kMap, tag & 0x0fU};
  if (tag < 0xa0) return {TokenKind::kArray, tag & 0x0fU};
  if (tag < 0xc0) return {TokenKind::kString, tag & 0x1fU};
  if (tag >= 0xe0) return SignedToken(tag, 1);

  // In each family of tags, the width of the number doubles from one to the
  // next.
  const auto number = [&](uint8_t first_tag, int first_bytes) {
    return ReadBigEndian(in, first_bytes << (tag - first_tag));
  };
  if (tag >= 0xde) return {TokenKind::kMap, number(0xde, 2)};
  if (tag >= 0xdc) return {TokenKind::kArray, number(0xdc, 2)};
  if (tag >= 0xd9) return {TokenKind::kString, number(0xd9, 1)};
  if (tag >= 0xd4) return ExtensionToken(in, uint64_t{1} << (tag - 0xd4));
  if (tag >= 0xd0) return SignedToken(number(0xd0, 1), 1 << (tag - 0xd0));
  if (tag >= 0xcc) return CountToken(number(0xcc, 1));
  if (tag >= 0xca) {
    const uint64_t bits = number(0xca, 4);
    return {.kind = TokenKind::kScalar,
            .text = TextOfFloat(
                tag == 0xca ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                            : std::bit_cast<double>(bits))};
  }
  if (tag >= 0xc7) return ExtensionToken(in, number(0xc7, 1));
  if (tag >= 0xc4) return {TokenKind::kBinary, number(0xc4, 1)};
  if (tag >= 0xc2)
    return {.kind = TokenKind::kScalar, .text = tag == 0xc3 ? "True" : "False"};
  if (tag == 0xc1)
    in.Fail(Error(Reason::kDamagedFile, "it is not msgpack at offset {}",
                  in.offset() - 1));
  return {};
}

}  // namespace tensorkeep::flax
