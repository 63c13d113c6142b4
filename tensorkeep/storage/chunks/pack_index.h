// The list of its chunks that ends each pack.

#ifndef TENSORKEEP_STORAGE_CHUNKS_PACK_INDEX_H_
#define TENSORKEEP_STORAGE_CHUNKS_PACK_INDEX_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include "tensorkeep/base/record.h"
#include "tensorkeep/storage/model/stored_chunk.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

struct IndexEntry {
  std::string space;
  ChunkRef ref;
  int64_t codec = kPlainCodec;
  PackRange range;
};

// Not thread-safe.
class PackIndexWriter {
 public:
  void Add(const IndexEntry& entry);
  // The bytes that end the pack. It is then empty again.
  std::string Finish();

 private:
  RecordWriter entries_;
};

// In order of offset. `size` is the pack's. kDamagedData if the pack was never
// finished, or its index is damaged.
absl::StatusOr<std::vector<IndexEntry>> ReadPackIndex(PackStore& packs,
                                                      const std::string& name,
                                                      uint64_t size);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CHUNKS_PACK_INDEX_H_
