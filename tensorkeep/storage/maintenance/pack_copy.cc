#include "tensorkeep/storage/maintenance/pack_copy.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"

namespace tensorkeep {

absl::StatusOr<PackCopy> PackCopy::Load(Transaction& txn, int64_t id) {
  const std::optional<PackRow> row = FindPack(txn, id);
  if (!row) return Error(Reason::kFileNotFound, "the backup has no such file");
  PackCopy pack;
  pack.name_ = row->name;
  pack.size_ = row->size;
  bool known = true;
  bool fits = true;
  uint64_t end = 0;
  for (const ListedChunk& chunk : ChunksOfPack(txn, id)) {
    const auto [offset, size, brief] = chunk.range();
    known = known && IsKnownCodec(chunk.codec);
    fits = fits && size <= kMaxChunkBytes && offset >= end &&
           offset <= pack.size_ && size <= pack.size_ - offset;
    end = offset + size;
    pack.chunks_.push_back({chunk.space, chunk.ref, offset, chunk.codec, size});
  }
  if (!known) {
    return Error(
        Reason::kNewerFormat,
        "pack {} has a codec that this server does not know; upgrade it",
        pack.name_);
  }
  if (!fits) {
    return Error(Reason::kDamagedData,
                 "the server's catalog is damaged: the chunks of pack {} do "
                 "not fit in it",
                 pack.name_);
  }
  return pack;
}

absl::StatusOr<CopiedBytes> PackCopy::ReadAt(Store& store,
                                             uint64_t offset) const {
  // One read, widened at both ends to whole chunks.
  const auto first = std::ranges::upper_bound(chunks_, offset, {}, &Chunk::end);
  const uint64_t start =
      first == chunks_.end() ? offset : std::min(offset, first->offset);
  uint64_t end = std::min<uint64_t>(size_, start + kMaxChunkBytes);
  const std::span<const Chunk> chunks(
      first,
      std::ranges::lower_bound(first, chunks_.end(), end, {}, &Chunk::offset));
  if (!chunks.empty()) end = std::max(end, chunks.back().end());

  const absl::StatusOr<Bytes> read =
      store.packs().Read(name_, start, end - start);
  if (!read.ok() && ReasonOf(read.status()) != Reason::kDamagedData) {
    return read.status();
  }
  const auto is_sound = [&](const Chunk& chunk) {
    return chunk.IsSoundIn(read->view(), start);
  };
  CopiedBytes copied;
  if (read.ok() && std::ranges::all_of(chunks, is_sound)) {
    copied.bytes = *read;
  } else {
    TK_ASSIGN_OR_RETURN(copied,
                        Mend(store, chunks, start,
                             read.ok() ? std::string(read->view())
                                       : std::string(end - start, '\0')));
  }
  copied.bytes = copied.bytes.Sub(offset - start, end - offset);
  return copied;
}

absl::StatusOr<Bytes> PackCopy::Chunk::ReadAgain(Store& store) const {
  ChunkReader reader(store);
  // A replica may have a sound copy in its caches.
  if (codec == kPlainCodec && store.has_remote_packs())
    return reader.Read(space, ref);
  TK_ASSIGN_OR_RETURN(const StoredChunk now, reader.ReadStored(space, ref));
  if (codec == kPlainCodec)
    return now.codec == kPlainCodec ? now.bytes : reader.Read(space, ref);
  // A delta may have another base by now, which the backup would not know.
  if (now.codec == kCompressedCodec && codec == kCompressedCodec &&
      now.bytes.size() == stored_size) {
    return now.bytes;
  }
  return MakeError(Reason::kDamagedData, "it is stored in another form now");
}

absl::StatusOr<CopiedBytes> PackCopy::Mend(Store& store,
                                           std::span<const Chunk> chunks,
                                           uint64_t start,
                                           std::string bytes) const {
  std::string damage;
  for (const Chunk& chunk : chunks) {
    if (chunk.IsSoundIn(bytes, start)) continue;
    const absl::StatusOr<Bytes> sound = chunk.ReadAgain(store);
    if (!IsLost(sound.status())) TK_RETURN_IF_ERROR(sound.status());
    if (sound.ok()) {
      bytes.replace(chunk.offset - start, chunk.stored_size, sound->view());
    } else {
      damage = fmt::format("chunk {} in pack {} is damaged or missing",
                           chunk.ref.hash.ToString(), name_);
    }
  }
  return CopiedBytes{Bytes(std::move(bytes)), std::move(damage)};
}

}  // namespace tensorkeep
