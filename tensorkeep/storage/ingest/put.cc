#include "tensorkeep/storage/ingest/put.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/ingest/chunk_batch.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/new_version.h"
#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/receipts.h"
#include "tensorkeep/tensor/strings.h"

namespace tensorkeep {
namespace {

// How long a receipt outlives its version. Those of short-lived puts would
// otherwise take far more room than the puts do.
constexpr absl::Duration kReceiptAfterlife = absl::Minutes(5);

}  // namespace

// A request that is checked and hashed. It borrows the request's bytes.
struct StagedPut {
  std::string_view space() const { return NamespaceOf(target.ref.model); }

  std::string key;
  WriteTarget target;
  Author author;
  std::vector<std::pair<ChunkRef, std::string_view>> chunks;
  NewVersion version;
  Digest fingerprint;
  v1::PutResponse response;
};

namespace {

absl::StatusOr<BlobEntry> StageBlob(const v1::Blob& blob, StagedPut& put) {
  const std::string_view data = blob.data();
  TK_ASSIGN_OR_RETURN(BlobSpec spec, FromProto(blob.spec(), data.size()));
  if (blob.has_xxh3() && blob.xxh3() != Checksum(data)) {
    return Error(Reason::kChecksumMismatch,
                 "blob {} does not match its checksum", Quote(spec.name));
  }
  StringsChecker strings(spec);
  strings.Feed(data);
  TK_RETURN_IF_ERROR(strings.Finish());

  Tile tile{.box = Box::Whole(spec.shape)};
  const uint32_t chunk_bytes = ChunkBytes(spec.dtype);
  for (size_t offset = 0; offset < data.size(); offset += chunk_bytes) {
    const std::string_view bytes = data.substr(offset, chunk_bytes);
    put.chunks.emplace_back(tile.chunks.emplace_back(ChunkRef::Of(bytes)),
                            bytes);
  }
  return BlobEntry{std::move(spec), {std::move(tile)}};
}

absl::StatusOr<StagedPut> StagePut(const v1::PutRequest& request,
                                   const Caller& caller) {
  TK_ASSIGN_OR_RETURN(const WriteTarget target,
                      WriteTarget::Parse(request.ref(), request.options()));
  if (request.blobs().empty()) {
    return Error(Reason::kInvalidRequest,
                 "a version needs at least one blob or file");
  }
  StagedPut put{.key = request.idempotency_key(), .target = target};
  put.author = caller.In(put.space());
  Manifest manifest{.metadata = target.metadata};
  SetEntry& set =
      manifest.sets.emplace_back(SetEntry{.name = std::string(kDirectSet)});
  absl::flat_hash_set<std::string_view> names;
  for (const v1::Blob& blob : request.blobs()) {
    if (!names.insert(blob.spec().name()).second) {
      return Error(Reason::kInvalidRequest, "blob {} is given twice",
                   Quote(blob.spec().name()));
    }
    set.blobs.push_back(manifest.blobs.size());
    TK_ASSIGN_OR_RETURN(manifest.blobs.emplace_back(), StageBlob(blob, put));
  }
  TK_ASSIGN_OR_RETURN(put.version,
                      NewVersion::Prepare(target, manifest, put.author));

  // The digest stands in for the bytes, which are hashed only once.
  RecordWriter fingerprint;
  fingerprint.Text(target.ref.ToString());
  fingerprint.Text(CanonicalBytes(request.options()));
  fingerprint.Hash(put.version.row.digest);
  put.fingerprint = Digest::Of(fingerprint.bytes());
  return put;
}

// Puts to one namespace, whose keys differ. `room` is whether the disk has any.
absl::Status InsertPuts(Transaction& txn, Store& store, const ChunkBatch& batch,
                        std::span<StagedPut* const> puts,
                        const absl::Status& room) {
  const std::string_view space = puts.front()->space();
  std::vector<std::string> keys;
  std::vector<std::string> models;
  for (const StagedPut* put : puts) {
    keys.push_back(put->key);
    models.push_back(put->target.ref.model);
  }
  Receipts receipts(txn, space, std::move(keys));
  QuotaGuard quota(txn, store.options(), space);
  VersionInserter inserter(txn, store, std::move(models));
  const Pending<std::vector<int64_t>> ids = txn.AskForIds(puts.size());

  std::vector<size_t> fresh;
  std::vector<ChunkBatch::Holding> holdings;
  for (size_t i = 0; i < puts.size(); ++i) {
    StagedPut& put = *puts[i];
    put.response.Clear();  // The transaction may have run before.
    TK_ASSIGN_OR_RETURN(const bool repeat,
                        receipts.Replay(i, put.fingerprint, put.response));
    if (repeat) continue;  // It gets its answer even on a full disk.
    TK_RETURN_IF_ERROR(room);
    fresh.push_back(i);
    for (const auto& [chunk, bytes] : put.chunks)
      holdings.push_back({(*ids)[i], chunk.hash});
  }
  TK_RETURN_IF_ERROR(batch.Record(txn, space, holdings, quota));

  for (const size_t i : fresh) {
    StagedPut& put = *puts[i];
    if (const std::optional<Ref>& base = put.version.base) {
      inserter.Flush();
      TK_RETURN_IF_ERROR(
          About("base", base->ToString(), FindVersion(txn, *base).status()));
    }
    if (!put.target.parents.empty()) {
      inserter.Flush();
      TK_ASSIGN_OR_RETURN(put.version.annotations,
                          ResolveParents(txn, put.target.parents));
    }
    TK_RETURN_IF_ERROR(put.target.CheckTag(txn, put.author));
    inserter.Add(put.version, (*ids)[i], put.response);
    receipts.Add(
        i, put.fingerprint, put.response,
        std::min(kReceiptLifetime, put.version.ttl + kReceiptAfterlife));
  }
  inserter.Flush();
  receipts.Save();
  return quota.Check();
}

// How many from the front InsertPuts can take.
size_t CountAlike(std::span<StagedPut* const> puts) {
  absl::flat_hash_set<std::string_view> keys;
  size_t count = 0;
  while (count < puts.size() && puts[count]->space() == puts.front()->space() &&
         (puts[count]->key.empty() || keys.insert(puts[count]->key).second)) {
    ++count;
  }
  return count;
}

// Makes all the versions or none, and fills in their responses.
absl::Status CommitPuts(Store& store, std::vector<StagedPut*> puts) {
  // Those of one namespace stay in their order.
  std::multimap<std::string_view, StagedPut*> by_space;
  for (StagedPut* put : puts) by_space.emplace(put->space(), put);
  std::ranges::transform(by_space, puts.begin(),
                         [](const auto& entry) { return entry.second; });
  ChunkBatch batch(store);
  Lock lock;
  uint64_t record_bytes = 0;
  for (const StagedPut* put : puts) {
    lock.names.emplace(put->space());
    record_bytes += put->version.catalog_bytes();
    for (const auto& [chunk, bytes] : put->chunks) {
      // The request outlives the batch, so nothing has to own these bytes.
      TK_RETURN_IF_ERROR(batch.Add(put->space(), chunk, {nullptr, bytes}));
    }
  }
  const absl::Status room =
      store.catalog_disk().Admit(batch.inline_size() + record_bytes);
  return batch.Commit(lock, [&](Transaction& txn) {
    for (std::span<StagedPut* const> rest = puts; !rest.empty();) {
      const size_t count = CountAlike(rest);
      TK_RETURN_IF_ERROR(
          InsertPuts(txn, store, batch, rest.first(count), room));
      rest = rest.subspan(count);
    }
    return absl::OkStatus();
  });
}

// Whether the failure is the catalog's, and would be that of each put alone.
bool FailsAllAlike(const absl::Status& status) {
  const Reason reason = ReasonOf(status);
  return reason == Reason::kInterrupted || reason == Reason::kOverloaded ||
         reason == Reason::kIoError;
}

}  // namespace

absl::StatusOr<std::vector<v1::PutResponse>> PutVersions(
    Store& store, std::span<const v1::PutRequest* const> requests,
    const Caller& caller) {
  std::vector<StagedPut> staged(requests.size());
  std::vector<StagedPut*> puts;
  for (size_t i = 0; i < requests.size(); ++i) {
    TK_ASSIGN_OR_RETURN(staged[i], StagePut(*requests[i], caller));
    puts.push_back(&staged[i]);
  }
  TK_RETURN_IF_ERROR(CommitPuts(store, std::move(puts)));
  std::vector<v1::PutResponse> responses;
  responses.reserve(staged.size());
  for (StagedPut& put : staged) responses.push_back(std::move(put.response));
  return responses;
}

absl::StatusOr<v1::PutResponse> PutQueue::Put(const v1::PutRequest& request,
                                              const Caller& caller) {
  TK_ASSIGN_OR_RETURN(StagedPut put, StagePut(request, caller));
  Job job{put};
  // One that needs a pack writes it beside the others.
  if (put.version.row.size > kMaxInlineBytes) {
    job.status = CommitPuts(store_, {&put});
  } else {
    turns_.Take(std::string(put.space()), job,
                [this](std::span<Job* const> jobs) { return RunSome(jobs); });
  }
  TK_RETURN_IF_ERROR(job.status);
  return std::move(put.response);
}

size_t PutQueue::RunSome(std::span<Job* const> jobs) {
  std::vector<StagedPut*> puts;
  uint64_t size = 0;
  for (Job* job : jobs) {
    size += job->put.version.row.size;
    if (size > kMaxInlineBytes) break;  // Together they would need a pack.
    puts.push_back(&job->put);
  }
  const absl::Status status = CommitPuts(store_, puts);
  const bool settled = status.ok() || puts.size() == 1 || FailsAllAlike(status);
  for (Job* job : jobs.first(puts.size())) {
    job->status = settled ? status : CommitPuts(store_, {&job->put});
  }
  return puts.size();
}

}  // namespace tensorkeep
