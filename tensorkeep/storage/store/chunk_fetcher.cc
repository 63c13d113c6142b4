#include "tensorkeep/storage/store/chunk_fetcher.h"

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

// Reading over this much costs less than another request.
constexpr uint64_t kMaxGapBytes = 64 * kKiB;

constexpr size_t kMaxPlanners = 4;

// Each keeps the codec's scratch memory.
constexpr size_t kMaxDecoders = 12;

// A local chunk that nobody has taken by then was a wrong guess.
constexpr absl::Duration kMaxUntakenAge = absl::Milliseconds(500);

uint64_t CostOf(uint64_t bytes) { return bytes + kKiB; }
uint64_t CostOf(const ChunkRef& ref) { return CostOf(ref.size); }

// Such a delta is copied out of its request's buffer, and then counts as its
// own size, so that a chain takes little more room than its root.
bool IsSmallDelta(const ChunkRef& ref, uint64_t stored_size) {
  return stored_size < ref.size / 4;
}

absl::Status LookCloser() {
  return MakeError(Reason::kDamagedData, "the chunk is not as it was listed");
}

}  // namespace

ChunkFetcher::Limits ChunkFetcher::LimitsFor(bool remote) {
  // At the 50 to 100 MB/s of one connection to S3, a request takes a few times
  // as long as the wait for its first byte.
  if (remote) {
    return {.reach = 64 * kMiB,
            .request_bytes = 8 * kMiB,
            .requests = 64,
            .flying_bytes = 256 * kMiB,
            .landed_bytes = 128 * kMiB};
  }
  // Enough threads for some to wait for the disk while each core decodes.
  return {
      .reach = 24 * kMiB,
      .request_bytes = 4 * kMiB,
      .requests = std::min<size_t>(std::thread::hardware_concurrency() + 4, 16),
      .flying_bytes = 64 * kMiB,
      .landed_bytes = 64 * kMiB};
}

ChunkFetcher::ChunkFetcher(Catalog& catalog, PackStore& packs,
                           EngineCounters& counters,
                           std::unique_ptr<DiskCache> disk)
    : catalog_(catalog),
      packs_(packs),
      counters_(counters),
      disk_(std::move(disk)),
      limits_(LimitsFor(is_remote())),
      decoders_(std::clamp<size_t>(std::thread::hardware_concurrency(), 1,
                                   kMaxDecoders)),
      requests_(limits_.requests),
      planners_(kMaxPlanners) {}

absl::StatusOr<StoredChunk> ChunkFetcher::Get(std::string_view space,
                                              const ChunkRef& ref,
                                              ChunkForm form) {
  const ChunkKey key(space, ref.hash);
  TK_ASSIGN_OR_RETURN(StoredChunk chunk, Await(key, ref, form, Use::kItself));
  if (chunk.codec == kPlainCodec ||
      (chunk.codec == kCompressedCodec && form != ChunkForm::kPlain))
    return chunk;
  absl::StatusOr<Bytes> plain =
      chunk.base ? ApplyDelta(key, ref, chunk) : chunk.Unwrap(ref);
  if (plain.ok()) return StoredChunk{.bytes = *std::move(plain)};
  // The chunk may have a new form by the next read.
  const absl::MutexLock lock(&mutex_);
  recent_.Erase(key);
  return plain.status();
}

absl::StatusOr<Bytes> ChunkFetcher::ApplyDelta(const ChunkKey& key,
                                               const ChunkRef& ref,
                                               const StoredChunk& delta) {
  std::vector<ChainLink> links;
  ChainLink last{ref, delta};
  while (last.delta.base) {
    if (links.size() == kMaxDepth) return LookCloser();
    const ChunkRef base = *last.delta.base;
    links.push_back(std::exchange(last, {base}));
    TK_ASSIGN_OR_RETURN(last.delta, Await({key.first, base.hash}, base,
                                          ChunkForm::kPlain, Use::kBase));
  }
  Bytes root = last.delta.bytes;
  if (last.delta.codec != kPlainCodec) {
    TK_ASSIGN_OR_RETURN(root, last.delta.Unwrap(last.ref));
  }
  TK_ASSIGN_OR_RETURN(Bytes plain, UnwrapChain(links, root.view()));
  if (!is_remote()) return plain;
  disk_->Put(key, plain);
  const absl::MutexLock lock(&mutex_);
  recent_.Put(key, {{.bytes = plain}, ref}, CostOf(ref));
  recent_.Trim(limits_.landed_bytes);
  return plain;
}

void ChunkFetcher::DecodeAhead(const ChunkKey& key) {
  std::shared_ptr<Flight> flight;
  StoredChunk delta;
  {
    const absl::MutexLock lock(&mutex_);
    const Landed* landed = recent_.Find(key);
    if (stopping_ || landed == nullptr || !landed->chunk.base) return;
    flight = Launch(key, landed->ref, ChunkForm::kPlain);
    flight->decoding = delta = landed->chunk;
    recent_.Erase(key);
  }
  const absl::StatusOr<Bytes> plain = ApplyDelta(key, flight->ref, delta);
  if (!plain.ok()) return Complete(*flight, plain.status(), 0);
  Complete(*flight, StoredChunk{.bytes = *plain}, CostOf(flight->ref));
}

absl::StatusOr<StoredChunk> ChunkFetcher::Await(const ChunkKey& key,
                                                const ChunkRef& ref,
                                                ChunkForm form, Use use) {
  std::shared_ptr<Flight> flight;
  bool ours = false;
  while (flight == nullptr) {
    {
      const absl::MutexLock lock(&mutex_);
      if (const Landed* landed = recent_.Find(key)) {
        StoredChunk chunk = landed->chunk;
        NoteTaken(key, ref);
        return chunk;
      }
      if (const auto found = flights_.find(key); found != flights_.end()) {
        flight = found->second;
        if (use == Use::kBase && flight->decoding) return *flight->decoding;
        flight->decode_ahead = false;  // This reader takes it first.
        break;
      }
      ours = !is_remote() || !disk_->Contains(key);
      if (ours) flight = Launch(key, ref, form);
    }
    if (std::optional<StoredChunk> chunk =
            ours ? std::nullopt : disk_->Get(key, ref)) {
      ++counters_.disk_cache_hits;
      return *std::move(chunk);
    }
  }
  if (ours) {
    for (const Request& request : Plan({flight})) Fetch(request);
  }
  flight->landed.WaitForNotification();
  const absl::MutexLock lock(&mutex_);
  NoteTaken(key, ref);
  return flight->result;
}

void ChunkFetcher::NoteTaken(const ChunkKey& key, const ChunkRef& ref) {
  if (is_remote()) return;
  recent_.Erase(key);
  // A small chunk costs less to fetch in vain than to look up alone.
  if (ref.size < kPageAlignedBytes) return;
  taken_.Put(key, {}, CostOf(ref));
  taken_.Trim(limits_.landed_bytes);
}

void ChunkFetcher::Expect(std::string_view space,
                          std::span<const ChunkRef> refs, ChunkForm form) {
  // Another thread would read a lone local chunk no sooner.
  if (!is_remote() && refs.size() < 2) return;
  Flights flights;
  {
    const absl::MutexLock lock(&mutex_);
    for (const ChunkRef& ref : refs) {
      if (!MakeRoom(ref)) break;
      if (auto flight = LaunchIfAbsent(ChunkKey(space, ref.hash), ref, form)) {
        flight->decode_ahead = true;
        flights.push_back(std::move(flight));
      }
    }
  }
  if (flights.empty()) return;
  planners_.Run([this, flights = std::move(flights)] {
    for (Request& request : Plan(flights)) {
      requests_.Run([this, request = std::move(request)] { Fetch(request); });
    }
  });
}

std::shared_ptr<ChunkFetcher::Flight> ChunkFetcher::Launch(const ChunkKey& key,
                                                           const ChunkRef& ref,
                                                           ChunkForm form) {
  auto flight = std::make_shared<Flight>();
  flight->key = key;
  flight->ref = ref;
  flight->wanted = form;
  flying_cost_ += flight->cost = CostOf(ref);
  return flights_[key] = std::move(flight);
}

// A local chunk has no cache on disk to wait in, so it keeps its room until it
// is taken.
bool ChunkFetcher::MakeRoom(const ChunkRef& ref) {
  const auto fits = [&](uint64_t untaken) {
    return flying_cost_ + untaken + CostOf(ref) <= limits_.flying_bytes;
  };
  if (is_remote()) return fits(0);
  while (!fits(recent_.cost()) && !recent_.empty() &&
         recent_.oldest().age.elapsed() > kMaxUntakenAge) {
    // Its reader is slow or gone, so it is not fetched ahead again.
    const ChunkKey key = recent_.oldest_key();
    const ChunkRef untaken = recent_.oldest().ref;
    NoteTaken(key, untaken);
  }
  return fits(recent_.cost());
}

bool ChunkFetcher::IsNear(const ChunkKey& key) {
  return flights_.contains(key) || recent_.Contains(key) ||
         (is_remote() && disk_->Contains(key));
}

std::shared_ptr<ChunkFetcher::Flight> ChunkFetcher::LaunchIfAbsent(
    const ChunkKey& key, const ChunkRef& ref, ChunkForm form) {
  if (!MakeRoom(ref) || IsNear(key) || taken_.Contains(key)) return nullptr;
  return Launch(key, ref, form);
}

std::vector<Location> ChunkFetcher::Locate(const Flights& flights) {
  if (flights.empty()) return {};
  std::vector<Digest> hashes;
  for (const auto& flight : flights) hashes.push_back(flight->ref.hash);
  auto places = catalog_.Query([&](Transaction& txn) {
    return LocateChunks(txn, flights.front()->key.first, hashes);
  });
  if (!places.ok())
    return std::vector<Location>(flights.size(), places.status());
  for (Location& place : *places) {
    if (!place.ok()) place = LookCloser();
  }
  return *std::move(places);
}

ChunkFetcher::Flights ChunkFetcher::LaunchBases(
    const Flights& flights, std::span<const Location> places) {
  const absl::MutexLock lock(&mutex_);
  Flights bases;
  for (size_t i = 0; i < flights.size(); ++i) {
    if (!places[i].ok()) continue;
    const ChunkRow& row = places[i]->row;
    if (!row.bases.empty()) ChargeAsDelta(*flights[i], row.stored_size);
    for (const BaseChunk& base : row.bases) {
      const ChunkKey key(flights[i]->key.first, base.ref.hash);
      auto flight = LaunchIfAbsent(key, base.ref, ChunkForm::kPlain);
      if (!IsNear(key)) flights[i]->decode_ahead = false;
      if (flight == nullptr) continue;
      if (&base != &row.bases.back()) ChargeAsDelta(*flight, base.stored_size);
      bases.push_back(std::move(flight));
    }
  }
  return bases;
}

void ChunkFetcher::ChargeAsDelta(Flight& flight, uint64_t stored_size) {
  if (!IsSmallDelta(flight.ref, stored_size)) return;
  flying_cost_ -= std::exchange(flight.cost, CostOf(stored_size));
  flying_cost_ += flight.cost;
}

std::vector<ChunkFetcher::Request> ChunkFetcher::Plan(Flights flights) {
  std::vector<Location> places = Locate(flights);
  Flights bases = LaunchBases(flights, places);
  std::ranges::move(Locate(bases), std::back_inserter(places));
  std::ranges::move(bases, std::back_inserter(flights));

  std::vector<Request> requests;
  absl::flat_hash_map<int64_t, size_t> newest;  // For each pack.
  for (size_t i = 0; i < flights.size(); ++i) {
    Flight& flight = *flights[i];
    if (!places[i].ok()) {
      Land(flight, places[i].status());
      continue;
    }
    auto& [row, pack_name, inline_bytes] = *places[i];
    flight.stored = {row.codec, {}, row.base()};
    if (row.place.pack == 0) {
      Land(flight, Bytes(std::move(inline_bytes)));
      continue;
    }
    PackRange range = row.range();
    // A slow client can keep a frame that is passed on for as long as it likes.
    if (flight.wanted != ChunkForm::kPlain && row.bases.empty())
      range.brief = false;
    const auto continues = [&](const Request& request) {
      const uint64_t end = request.ranges.back().end();
      return range.offset >= end && range.offset - end <= kMaxGapBytes &&
             range.end() - request.ranges.front().offset <=
                 limits_.request_bytes;
    };
    const auto [last, first] = newest.try_emplace(row.place.pack);
    if (first || !continues(requests[last->second])) {
      last->second = requests.size();
      requests.push_back({pack_name});
    }
    requests[last->second].ranges.push_back(range);
    requests[last->second].flights.push_back(flights[i]);
  }
  return requests;
}

void ChunkFetcher::Fetch(const Request& request) {
  size_t landed = 0;
  const absl::Status status =
      stopping_
          ? Error(Reason::kInterrupted, "the server is stopping")
          : packs_.ReadRanges(request.pack, request.ranges,
                              [&](size_t index, Bytes bytes) {
                                Land(*request.flights[index], std::move(bytes));
                                landed = index + 1;
                              });
  for (const auto& flight : std::span(request.flights).subspan(landed)) {
    Land(*flight, status);
  }
}

void ChunkFetcher::Land(Flight& flight, absl::StatusOr<Bytes> bytes) {
  uint64_t cost = CostOf(flight.ref);
  const auto check = [&]() -> absl::StatusOr<StoredChunk> {
    StoredChunk chunk = flight.stored;
    TK_ASSIGN_OR_RETURN(chunk.bytes, std::move(bytes));
    if (chunk.base && IsSmallDelta(flight.ref, chunk.bytes.size())) {
      chunk.bytes = Bytes(std::string(chunk.bytes.view()));
      cost = CostOf(chunk.bytes.size());
    }
    if (chunk.base) return chunk;
    if (chunk.codec == kCompressedCodec && flight.wanted != ChunkForm::kPlain) {
      if (!chunk.IsSound(flight.ref)) return LookCloser();
      if (is_remote()) disk_->Put(flight.key, chunk.bytes);
      return chunk;
    }
    TK_ASSIGN_OR_RETURN(Bytes plain, chunk.Unwrap(flight.ref));
    if (is_remote()) disk_->Put(flight.key, chunk.bytes);
    return StoredChunk{.bytes = std::move(plain)};
  };
  absl::StatusOr<StoredChunk> result = check();
  Complete(flight, std::move(result), cost);
}

void ChunkFetcher::Complete(Flight& flight, absl::StatusOr<StoredChunk> result,
                            uint64_t cost) {
  flight.result = std::move(result);
  {
    const absl::MutexLock lock(&mutex_);
    if (flight.result.ok()) {
      recent_.Put(flight.key, {*flight.result, flight.ref}, cost);
      if (flight.decode_ahead && flight.result->base)
        decoders_.Run([this, key = flight.key] { DecodeAhead(key); });
    }
    recent_.Trim(limits_.landed_bytes);
    flying_cost_ -= flight.cost;
    flights_.erase(flight.key);
  }
  flight.landed.Notify();
}

}  // namespace tensorkeep
