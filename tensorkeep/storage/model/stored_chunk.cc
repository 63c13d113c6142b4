#include "tensorkeep/storage/model/stored_chunk.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr size_t kSealBytes = sizeof(uint64_t);

// It also ties the bytes to their chunk.
uint64_t SealOf(const ChunkRef& ref, std::string_view sealed) {
  return Checksum(sealed) ^ ref.checksum;
}

absl::Status Mismatch() {
  return MakeError(Reason::kDamagedData, "it does not match its checksum");
}

}  // namespace

StoredChunk StoredChunk::Wrap(const ChunkRef& ref, std::string frame,
                              const std::optional<ChunkRef>& base) {
  if (base) frame += base->hash.bytes();
  RecordWriter seal;
  seal.Fixed(SealOf(ref, frame));
  frame += seal.bytes();
  return {base ? kDeltaCodec : kCompressedCodec, Bytes(std::move(frame)), base};
}

bool StoredChunk::IsSound(const ChunkRef& ref) const {
  const std::string_view all = bytes.view();
  if (codec == kPlainCodec) {
    return all.size() == ref.size && Checksum(all) == ref.checksum;
  }
  if (frame().empty()) return false;
  const size_t sealed = all.size() - kSealBytes;
  return RecordReader(all.substr(sealed)).Fixed() ==
         SealOf(ref, all.substr(0, sealed));
}

std::string_view StoredChunk::frame() const {
  const size_t trailer =
      kSealBytes + (codec == kDeltaCodec ? Digest::kBytes : 0);
  if (codec == kPlainCodec || bytes.size() < trailer) return {};
  return bytes.view().substr(0, bytes.size() - trailer);
}

absl::StatusOr<Bytes> StoredChunk::Unwrap(const ChunkRef& ref,
                                          std::string_view plain_base) const {
  if (!IsSound(ref)) return Mismatch();
  if (codec != kPlainCodec) {
    return codec::ExpandChecked(frame(), ref.size, ref.checksum, plain_base);
  }
  Bytes plain = bytes;
  plain.set_checksum(ref.checksum);
  return plain;
}

absl::StatusOr<Bytes> UnwrapChain(std::span<const ChainLink> links,
                                  std::string_view plain_base) {
  TK_ASSIGN_OR_RETURN(const Buffer out, Buffer::CopyOf(plain_base));
  Bytes plain = out.bytes();
  for (size_t i = links.size(); i-- > 0;) {
    const auto& [ref, delta] = links[i];
    if (!delta.IsSound(ref)) return Mismatch();
    TK_RETURN_IF_ERROR(codec::Expand(delta.frame(), out.span(), plain.view()));
  }
  const ChunkRef& ref = links.front().ref;
  if (plain.size() != ref.size || Checksum(plain.view()) != ref.checksum)
    return Mismatch();
  plain.set_checksum(ref.checksum);
  return plain;
}

}  // namespace tensorkeep
