// Prefetching: tells a source of chunks what one reader will want next.

#ifndef TENSORKEEP_STORAGE_CHUNKS_READ_AHEAD_H_
#define TENSORKEEP_STORAGE_CHUNKS_READ_AHEAD_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"

namespace tensorkeep {

// The window grows while the reader reads what was predicted, so a small read
// prefetches little. Not thread-safe.
class ReadAhead {
 public:
  // The chunks that come next, in order.
  class Window {
   public:
    // False once it is full.
    bool Add(const ChunkRef& ref);

    // How many bytes of the reader's it should cover.
    uint64_t reach() const { return reach_; }

    // Whether the reader has gone on for long enough to guess that it will not
    // stop at the end of its blob.
    bool may_guess() const { return may_guess_; }

   private:
    friend class ReadAhead;

    uint64_t reach_ = 0;
    bool may_guess_ = false;
    uint64_t bytes_ = 0;
    std::vector<ChunkRef> refs_;
    absl::flat_hash_set<Digest> hashes_;
  };

  using Lister = absl::FunctionRef<void(Window&)>;

  // Call it before reading `next`, which is a part of `whole`. Now and then it
  // calls `list`; never, if `chunks` gains nothing by it.
  void Before(ChunkSource& chunks, std::string_view space, const ChunkRef& next,
              const void* whole, Lister list,
              ChunkForm form = ChunkForm::kPlain);

 private:
  Window window_;
  const void* whole_ = nullptr;
  uint64_t run_bytes_ = 0;
  uint64_t run_chunks_ = 0;
  uint64_t due_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CHUNKS_READ_AHEAD_H_
