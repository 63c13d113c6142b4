#include "tensorkeep/storage/maintenance/chunk_encoder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

// Each fourth version starts a new stretch from where the last one started,
// each sixteenth a stretch of those, and so on.
constexpr uint64_t kStretch = 4;

// Only a small delta is built upon, so that a chain is quick to read.
bool IsSmall(uint64_t stored_size, const ChunkRef& ref) {
  return stored_size <= ref.size / 6;
}

// A delta costs a second read, so it must save an eighth.
bool DeltaPays(size_t delta, size_t alone) { return delta < alone - alone / 8; }

// Weights drift from their root. Storing a chunk alone costs more once, but the
// next few versions then cost only `step` each, in place of `delta`.
bool NewRootPays(size_t delta, size_t step, size_t alone) {
  constexpr size_t kVersionsToRepay = 4;
  return delta > step && kVersionsToRepay * (delta - step) > alone - delta;
}

class ChunkEncoder {
 public:
  ChunkEncoder(ChunkReader& reader, std::string_view space,
               const ChunkToEncode& wanted, Bytes plain)
      : reader_(reader),
        space_(space),
        wanted_(wanted),
        plain_(std::move(plain)),
        element_(wanted.element ? *wanted.element
                                : codec::Element::Guess(plain_.view())) {}

  absl::StatusOr<StoredChunk> Run() {
    TK_ASSIGN_OR_RETURN(const Bytes base, ReadIfThere(wanted_.base));
    StoredChunk best = Against(wanted_.base, base);
    // Weights alone never come that small, so they need not be tried.
    if (!IsSmall(best.bytes.size(), wanted_.ref) ||
        codec::IsRepetitive(plain_.view())) {
      StoredChunk alone = Wrap(codec::Compress(plain_.view(), element_), {});
      TK_ASSIGN_OR_RETURN(const bool keep,
                          KeepsDelta(best.bytes.size(), alone.bytes.size()));
      if (!keep) best = std::move(alone);
    }
    // It is about to become the only copy.
    if (!best.Unwrap(wanted_.ref, base.view()).ok()) {
      return absl::InternalError(fmt::format(
          "chunk {} does not decode to what was encoded, and stays as it is",
          wanted_.ref.hash.ToString()));
    }
    return best;
  }

 private:
  absl::StatusOr<Bytes> ReadIfThere(const std::optional<ChunkRef>& other) {
    if (!other || other->hash == wanted_.ref.hash) return Bytes();
    absl::StatusOr<Bytes> bytes = reader_.Read(space_, *other);
    return IsLost(bytes.status()) ? Bytes() : std::move(bytes);
  }

  // Plain, unless the frame is smaller.
  StoredChunk Wrap(std::optional<std::string> frame,
                   const std::optional<ChunkRef>& base) const {
    if (!frame) return {.bytes = plain_};
    StoredChunk wrapped =
        StoredChunk::Wrap(wanted_.ref, *std::move(frame), base);
    return wrapped.bytes.size() < plain_.size() ? wrapped
                                                : StoredChunk{.bytes = plain_};
  }

  StoredChunk Against(const std::optional<ChunkRef>& other,
                      const Bytes& bytes) const {
    if (bytes.size() != plain_.size()) return {.bytes = plain_};
    return Wrap(codec::CompressAgainst(plain_.view(), bytes.view(), element_),
                other);
  }

  absl::StatusOr<bool> KeepsDelta(size_t delta, size_t alone) {
    if (!DeltaPays(delta, alone)) return false;
    if (!wanted_.previous || !NewRootPays(delta, 0, alone)) return true;
    TK_ASSIGN_OR_RETURN(const Bytes previous, ReadIfThere(wanted_.previous));
    return !NewRootPays(delta, Against(wanted_.previous, previous).bytes.size(),
                        alone);
  }

  ChunkReader& reader_;
  const std::string_view space_;
  const ChunkToEncode& wanted_;
  const Bytes plain_;
  const codec::Element element_;
};

}  // namespace

// Counting versions from 0, the base of n is n less its lowest digit's unit, in
// base kStretch. Most are then one step from their base, and the depth is the
// sum of the digits. `earlier` is n - 1, so each trailing 0 is a way back up.
ChunkRef ChooseBase(const ChunkRow& earlier, uint64_t number) {
  std::vector<BaseChunk> chain = earlier.bases;
  chain.insert(chain.begin(), {earlier.ref, earlier.stored_size});
  const size_t root = chain.size() - 1;
  size_t up = 0;
  for (uint64_t n = number - 1; n != 0 && n % kStretch == 0; n /= kStretch)
    up += kStretch - 1;
  if (root == kMaxDepth) up = std::max<size_t>(up, 1);
  for (size_t i = up; i < root; ++i) {
    if (!IsSmall(chain[i].stored_size, chain[i].ref)) up = i + 1;
  }
  return chain[std::min(up, root)].ref;
}

absl::StatusOr<StoredChunk> EncodeChunk(ChunkReader& reader,
                                        std::string_view space,
                                        const ChunkToEncode& wanted) {
  TK_ASSIGN_OR_RETURN(Bytes plain, reader.Read(space, wanted.ref));
  return ChunkEncoder(reader, space, wanted, std::move(plain)).Run();
}

}  // namespace tensorkeep
