// Every copy of a chunk that the packs and the journal have, and the choice of
// one for a rebuilt catalog. Repacking, recoding and healing each leave an old
// copy behind for a while.

#ifndef TENSORKEEP_STORAGE_JOURNAL_CHUNK_COPIES_H_
#define TENSORKEEP_STORAGE_JOURNAL_CHUNK_COPIES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/journal/replay.h"

namespace tensorkeep {

// Not thread-safe. `packs` must outlive it.
class ChunkCopies {
 public:
  // Reads the index of every pack. It numbers the packs from `first_id`, and
  // the chunks after them.
  static absl::StatusOr<ChunkCopies> Survey(PackStore& packs,
                                            const Replay& replay,
                                            int64_t first_id,
                                            const RecoveryProgress& progress);

  // A chunk that the catalog does not have yet. For one in the catalog,
  // `place.offset` is where the replay has its bytes.
  struct Chosen {
    ChunkRow row;
    int64_t base = 0;
  };
  struct Found {
    int64_t id = 0;
    bool sound = false;
  };
  // The first call for a chunk chooses a copy, and adds it to `chosen`, with
  // its bases. A chunk with no sound copy is marked as damaged, so that pushing
  // it again heals its versions.
  absl::StatusOr<Found> Find(std::string_view space, const ChunkRef& ref,
                             std::vector<Chosen>& chosen);

  // In order of id. Those with a chosen chunk are sealed, and the rest retired.
  const std::vector<PackRow>& packs() const { return pack_rows_; }
  // A number that no pack or chunk has or will have.
  int64_t NextId() { return ++last_id_; }

 private:
  struct Copy {
    ChunkPlace place;
    uint32_t stored_size = 0;
    uint32_t codec = kPlainCodec;
    // For a delta, its base's place in `bases_`.
    size_t base = 0;
  };
  struct Chunk {
    ChunkRef ref;
    absl::InlinedVector<Copy, 1> copies;
    Found found;
    size_t depth = 0;
  };

  ChunkCopies(PackStore& packs, int64_t first_id)
      : packs_(&packs), first_id_(first_id) {}

  absl::Status AddPack(PackRow& pack, absl::Mutex& mutex);
  absl::StatusOr<bool> IsSound(const Copy& copy, const ChunkRef& ref) const;
  // These two return false, and leave `chunk` open, if no such copy will do.
  absl::StatusOr<bool> ChooseWhole(Chunk& chunk, std::vector<Chosen>& chosen);
  absl::StatusOr<bool> ChooseWithin(size_t max_depth, std::string_view space,
                                    Chunk& chunk, std::vector<Chosen>& chosen);
  void Choose(Chunk& chunk, const Copy& copy, bool sound, const Chunk* base,
              std::vector<Chosen>& chosen);

  PackStore* packs_;
  int64_t first_id_;
  int64_t last_id_ = 0;
  std::vector<PackRow> pack_rows_;
  absl::node_hash_map<std::string, absl::node_hash_map<Digest, Chunk>> chunks_;
  std::vector<Digest> bases_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_CHUNK_COPIES_H_
