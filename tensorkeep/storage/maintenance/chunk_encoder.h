// Chooses the form that a chunk is stored in, and makes it.
//
// A chunk is compressed alone, or as a delta of the chunk at the same offset of
// the same tensor in an earlier version, which may be a delta too.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_ENCODER_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_ENCODER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/tensor/codec/codec.h"

namespace tensorkeep {

// Which of `earlier` and its bases serves a chunk of the version `number`.
ChunkRef ChooseBase(const ChunkRow& earlier, uint64_t number);

struct ChunkToEncode {
  ChunkRef ref;
  std::optional<codec::Element> element;  // Guessed, if it is absent.
  std::optional<ChunkRef> base;

  // The chunk's forerunner, if `base` is only that one's root. If the weights
  // have drifted far from the root, this chunk then becomes a new one.
  std::optional<ChunkRef> previous;
};

// The smallest form that is worth having, which has been decoded again; plain
// if there is none. It does without a base that is lost. Fails as a read of the
// chunk does. Thread-safe.
absl::StatusOr<StoredChunk> EncodeChunk(ChunkReader& reader,
                                        std::string_view space,
                                        const ChunkToEncode& wanted);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_CHUNK_ENCODER_H_
