#include "tensorkeep/storage/chunks/chunk_reader.h"

#include <string>
#include <utility>

#include <algorithm>
#include <iterator>
#include "tensorkeep/base/digest_batch.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/model/batches.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"

namespace tensorkeep {
namespace {

// A chain may change between two look-ups, and so seem deeper than any is. This
// limit stops a damaged catalog from sending a read down an endless one.
constexpr int kMaxBasesFollowed = 3 * kMaxDepth;

// LocateAhead takes this many at once, and those in the catalog only if small.
constexpr size_t kMaxLocatedAtOnce = 1024;
constexpr size_t kMaxInlineBytesAhead = 16 * kKiB;
constexpr uint64_t kLocatedBytes = 32 * kMiB;

// Each has a round of chunks in memory.
constexpr size_t kMaxVerifiers = 4;

absl::Status RecordDamage(Catalog& catalog, std::string_view space,
                          const ChunkRow& row, bool damaged) {
  if (row.damaged == damaged) return absl::OkStatus();
  return catalog.Apply(Lock::Of(space), [&](Transaction& txn) {
    SetDamaged(txn, row, damaged);
  });
}

// The catalog's own pages are damaged, as by a bad sector under an inline
// chunk. Its row may still be there to mark.
absl::Status MarkUnreadable(Catalog& catalog, std::string_view space,
                            const Digest& hash) {
  // Looked up in a read, since an error in a write fails those beside it.
  const std::optional<ChunkRow> row =
      catalog.Query(FindChunk, space, hash).value_or(std::nullopt);
  return row ? RecordDamage(catalog, space, *row, true) : absl::OkStatus();
}

absl::StatusOr<StoredChunk> ReadCopy(PackStore& packs, LocatedChunk& copy,
                                     const ChunkRef& ref) {
  const ChunkRow& row = copy.row;
  StoredChunk stored{row.codec, Bytes(std::move(copy.inline_bytes)),
                     row.base()};
  if (row.place.pack == 0) return stored;
  TK_ASSIGN_OR_RETURN(
      stored.bytes,
      packs.Read(copy.pack_name, row.place.offset,
                 row.codec == kPlainCodec ? ref.size : row.stored_size));
  return stored;
}

absl::StatusOr<Bytes> DecodeCopy(const StoredChunk& stored,
                                 const LocatedChunk& copy, const ChunkRef& ref,
                                 const Bytes& base, bool check_hash) {
  absl::StatusOr<Bytes> plain = stored.Unwrap(ref, base.view());
  if (plain.ok() ? !check_hash || Digest::Of(plain->view()) == ref.hash
                 : ReasonOf(plain.status()) != Reason::kDamagedData) {
    return plain;
  }
  return Error(
      Reason::kDamagedData, "chunk {} in {} is damaged", ref.hash.ToString(),
      copy.row.place.pack != 0 ? "pack " + copy.pack_name : "the catalog");
}

}  // namespace

absl::StatusOr<Bytes> ChunkReader::Read(std::string_view space,
                                        const ChunkRef& ref) {
  TK_ASSIGN_OR_RETURN(StoredChunk plain, ReadAs(space, ref, ChunkForm::kPlain));
  return std::move(plain.bytes);
}

absl::StatusOr<StoredChunk> ChunkReader::ReadToPassOn(std::string_view space,
                                                      const ChunkRef& ref) {
  return ReadAs(space, ref, ChunkForm::kPlainOrCompressed);
}

absl::StatusOr<StoredChunk> ChunkReader::ReadAs(std::string_view space,
                                                const ChunkRef& ref,
                                                ChunkForm form) {
  if (store_.fetcher() != nullptr) {
    absl::StatusOr<StoredChunk> chunk = store_.fetcher()->Get(space, ref, form);
    if (ReasonOf(chunk.status()) != Reason::kDamagedData) return chunk;
  }
  TK_ASSIGN_OR_RETURN(Bytes plain, LoadPlain(space, ref, Purpose::kRead));
  return StoredChunk{.bytes = std::move(plain)};
}

absl::StatusOr<StoredChunk> ChunkReader::ReadStored(std::string_view space,
                                                    const ChunkRef& ref) {
  TK_ASSIGN_OR_RETURN(Loaded loaded, Load(space, ref, Purpose::kRead));
  return std::move(loaded.stored);
}

uint64_t ChunkReader::reach() const {
  if (store_.fetcher() != nullptr) return store_.fetcher()->reach();
  return store_.catalog().shared() ? kLocatedBytes : 0;
}

void ChunkReader::Expect(std::string_view space, std::span<const ChunkRef> refs,
                         ChunkForm form) {
  if (store_.fetcher() != nullptr)
    return store_.fetcher()->Expect(space, refs, form);
  LocateAhead(space, refs);
}

absl::Status ChunkReader::Confirm(std::string_view space, const ChunkRow& row) {
  const bool in_s3 = store_.has_remote_packs();
  const auto confirm = [&](const ChunkRow& one, std::atomic<int64_t>& last) {
    const int64_t pack = one.place.pack;
    if (in_s3 && pack != 0 && last == pack) return absl::OkStatus();
    TK_RETURN_IF_ERROR(Load(space, one.ref, Purpose::kConfirm).status());
    last = pack;
    return absl::OkStatus();
  };
  TK_RETURN_IF_ERROR(confirm(row, confirmed_packs_.front()));
  for (size_t i = 0; in_s3 && i < row.bases.size(); ++i) {
    const Location base = Locate(space, row.bases[i].ref.hash);
    if (!base.ok()) return Load(space, row.ref, Purpose::kConfirm).status();
    TK_RETURN_IF_ERROR(confirm(base->row, confirmed_packs_.at(i + 1)));
  }
  return absl::OkStatus();
}

absl::Status ChunkReader::Confirm(std::string_view space, FoundChunks& rows,
                                  const CancelCheck& cancel_check) {
  for (const auto some : BatchesOf(std::span(rows), kMaxLocatedAtOnce)) {
    std::vector<ChunkRef> refs;
    for (const std::optional<ChunkRow>& row : some) {
      if (row) refs.push_back(row->ref);
    }
    LocateAhead(space, refs);
    for (std::optional<ChunkRow>& row : some) {
      TK_RETURN_IF_ERROR(cancel_check());
      const absl::Status status = row ? Confirm(space, *row) : absl::OkStatus();
      if (!IsLost(status)) TK_RETURN_IF_ERROR(status);
      if (!status.ok()) row.reset();
    }
  }
  const absl::MutexLock lock(&mutex_);
  located_.Trim(0);  // Those that needed no read of their own are left.
  return absl::OkStatus();
}

std::vector<absl::Status> ChunkReader::Verify(std::string_view space,
                                              std::span<const ChunkRef> refs) {
  std::vector<absl::Status> results(refs.size());
  for (size_t next = 0; next < refs.size();) {
    const size_t stop = std::min(refs.size(), next + kMaxLocatedAtOnce);
    LocateAhead(space, refs.subspan(next, stop - next));
    std::vector<size_t> starts = {next};
    for (DigestRound round; next < stop; ++next) {
      if (round.Add(refs[next].size) || next + 1 == stop)
        starts.push_back(next + 1);
    }
    std::atomic<size_t> taken = 0;
    store_.workers()
        .ForEach(std::min(kMaxVerifiers, starts.size() - 1),
                 [&](size_t) {
                   for (size_t i = taken++; i + 1 < starts.size();
                        i = taken++) {
                     const size_t count = starts[i + 1] - starts[i];
                     VerifyRound(space, refs.subspan(starts[i], count),
                                 std::span(results).subspan(starts[i], count));
                   }
                   return absl::OkStatus();
                 })
        .IgnoreError();
  }
  return results;
}

void ChunkReader::VerifyRound(std::string_view space,
                              std::span<const ChunkRef> refs,
                              std::span<absl::Status> results) {
  std::vector<Bytes> plain(refs.size());
  std::vector<std::string_view> views(refs.size());
  for (size_t i = 0; i < refs.size(); ++i) {
    absl::StatusOr<Loaded> loaded = Load(space, refs[i], Purpose::kVerifyLater);
    results[i] = loaded.status();
    if (loaded.ok() && !loaded->marked) plain[i] = std::move(loaded->plain);
    views[i] = plain[i].view();
  }
  const std::vector<Digest> hashes = DigestsOf(views);
  for (size_t i = 0; i < refs.size(); ++i) {
    // A second look sets or clears the mark.
    if (results[i].ok() && hashes[i] != refs[i].hash)
      results[i] = Load(space, refs[i], Purpose::kVerify).status();
  }
}

void ChunkReader::LocateAhead(std::string_view space,
                              std::span<const ChunkRef> refs) {
  if (!store_.catalog().shared()) return;
  std::vector<Digest> hashes;
  {
    const absl::MutexLock lock(&mutex_);
    for (const ChunkRef& ref :
         refs.first(std::min(refs.size(), kMaxLocatedAtOnce))) {
      if (located_.Find(ChunkKey(space, ref.hash)) == nullptr)
        hashes.push_back(ref.hash);
    }
  }
  if (hashes.size() < 2) return;
  auto found = store_.catalog().Query([&](Transaction& txn) {
    std::vector<Location> chunks =
        LocateChunks(txn, space, hashes, kMaxInlineBytesAhead);
    std::vector<Digest> bases;
    for (const Location& chunk : chunks) {
      if (!chunk.ok()) continue;
      for (const BaseChunk& base : chunk->row.bases)
        bases.push_back(base.ref.hash);
    }
    std::ranges::move(LocateChunks(txn, space, bases, kMaxInlineBytesAhead),
                      std::back_inserter(chunks));
    return chunks;
  });
  if (!found.ok()) return;
  const absl::MutexLock lock(&mutex_);
  for (Location& chunk : *found) {
    if (!chunk.ok()) continue;
    const ChunkKey key(space, chunk->row.ref.hash);
    const uint64_t cost = kKiB / 2 + chunk->inline_bytes.size();
    located_.Put(key, *std::move(chunk), cost);
  }
  located_.Trim(kLocatedBytes);
}

Location ChunkReader::Locate(std::string_view space, const Digest& hash) {
  if (store_.catalog().shared()) {
    const ChunkKey key(space, hash);
    const absl::MutexLock lock(&mutex_);
    if (const LocatedChunk* found = located_.Find(key)) {
      LocatedChunk chunk = *found;
      located_.Erase(key);
      return chunk;
    }
  }
  return store_.catalog().Query([&](Transaction& txn) {
    return std::move(LocateChunks(txn, space, {&hash, 1}).front());
  });
}

absl::StatusOr<Bytes> ChunkReader::LoadPlain(std::string_view space,
                                             const ChunkRef& ref,
                                             Purpose purpose, int depth) {
  TK_ASSIGN_OR_RETURN(Loaded loaded, Load(space, ref, purpose, depth));
  return std::move(loaded.plain);
}

// Empty if there is none, or none to be found: a delta then fails to decode.
absl::StatusOr<Bytes> ChunkReader::LoadBase(std::string_view space,
                                            const ChunkRow& row,
                                            Purpose purpose, int depth) {
  if (row.bases.empty() || depth == kMaxBasesFollowed) return Bytes();
  // If the delta matches its hash then its base is sound too, but only a read
  // of the base itself clears the base's damage mark.
  if (purpose == Purpose::kVerifyLater ||
      (purpose == Purpose::kVerify && !row.damaged))
    purpose = Purpose::kRead;
  absl::StatusOr<Bytes> base =
      LoadPlain(space, row.bases.front().ref, purpose, depth + 1);
  if (ReasonOf(base.status()) == Reason::kChunkNotFound) return Bytes();
  return base;
}

absl::StatusOr<ChunkReader::Loaded> ChunkReader::Load(std::string_view space,
                                                      const ChunkRef& ref,
                                                      Purpose purpose,
                                                      int depth) {
  const bool check_hash = purpose == Purpose::kVerify;
  // If the mark cannot be saved, a reader still gets its error, and the next
  // read tries again. A writer must fail, or it would go on to rely on the
  // chunk.
  const auto if_needed = [&](const absl::Status& marked) {
    return purpose == Purpose::kConfirm ? marked : absl::OkStatus();
  };
  const auto locate = [&]() -> absl::StatusOr<LocatedChunk> {
    absl::StatusOr<LocatedChunk> located = Locate(space, ref.hash);
    if (ReasonOf(located.status()) == Reason::kDamagedData) {
      TK_RETURN_IF_ERROR(
          if_needed(MarkUnreadable(store_.catalog(), space, ref.hash)));
    }
    return located;
  };
  TK_ASSIGN_OR_RETURN(LocatedChunk copy, locate());
  while (true) {
    const int64_t pack = copy.row.place.pack;
    if (purpose >= Purpose::kVerify && pack != 0 &&
        verified_pack_.exchange(pack) != pack) {
      store_.packs().DropCached(copy.pack_name);
    }
    const absl::StatusOr<Bytes> base =
        LoadBase(space, copy.row, purpose, depth);
    const auto load = [&]() -> absl::StatusOr<Loaded> {
      TK_RETURN_IF_ERROR(base.status());
      TK_ASSIGN_OR_RETURN(StoredChunk stored,
                          ReadCopy(store_.packs(), copy, ref));
      TK_ASSIGN_OR_RETURN(Bytes plain,
                          DecodeCopy(stored, copy, ref, *base, check_hash));
      return Loaded{std::move(stored), std::move(plain), copy.row.damaged};
    };
    absl::StatusOr<Loaded> loaded = load();
    const bool damaged = ReasonOf(loaded.status()) == Reason::kDamagedData;
    if (damaged) {
      // It may have been repacked or healed since it was looked up.
      TK_ASSIGN_OR_RETURN(LocatedChunk again, locate());
      if (again.row.place != copy.row.place) {
        copy = std::move(again);
        continue;
      }
    }
    // Only the base is marked as damaged, not its deltas, so that healing the
    // base heals them too.
    if (base.ok() && (damaged || (loaded.ok() && check_hash))) {
      TK_RETURN_IF_ERROR(
          if_needed(RecordDamage(store_.catalog(), space, copy.row, damaged)));
    }
    return loaded;
  }
}

}  // namespace tensorkeep
