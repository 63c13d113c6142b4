#include "tensorkeep/storage/chunks/read_ahead.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxChunksAhead = 4096;

// The window covers this many times the bytes read so far, and is refilled in
// that many steps.
constexpr uint64_t kReachFactor = 8;

// A wrong guess costs little beside a round trip, but as much as a read from a
// local disk.
bool MayGuess(bool remote, uint64_t chunks, uint64_t bytes) {
  return chunks >= 3 && (remote || chunks >= 16 || bytes > 4 * kMiB);
}

}  // namespace

bool ReadAhead::Window::Add(const ChunkRef& ref) {
  if (bytes_ >= reach_ || refs_.size() >= kMaxChunksAhead) return false;
  bytes_ += ref.size;
  if (hashes_.insert(ref.hash).second) refs_.push_back(ref);
  return true;
}

void ReadAhead::Before(ChunkSource& chunks, std::string_view space,
                       const ChunkRef& next, const void* whole, Lister list,
                       ChunkForm form) {
  const bool foreseen = window_.hashes_.contains(next.hash);
  if (std::exchange(whole_, whole) != whole && !foreseen) {
    // Reading on past a window that ended with its blob still counts as
    // sequential.
    run_bytes_ = window_.may_guess_ ? 0 : run_bytes_;
    run_chunks_ = window_.may_guess_ ? 0 : run_chunks_;
  }
  run_bytes_ += next.size;
  ++run_chunks_;
  if (chunks.reach() == 0 || (foreseen && run_bytes_ < due_)) return;
  // Many readers want only the start, and from a local disk that comes no
  // sooner for asking.
  if (run_chunks_ == 1 && !chunks.is_remote()) return;

  window_ = {};
  window_.reach_ = std::min(chunks.reach(), kReachFactor * run_bytes_);
  window_.may_guess_ = MayGuess(chunks.is_remote(), run_chunks_, run_bytes_);
  list(window_);
  due_ = run_bytes_ +
         std::max(window_.bytes_, next.size + uint64_t{1}) / kReachFactor;
  chunks.Expect(space, window_.refs_, form);
}

}  // namespace tensorkeep
