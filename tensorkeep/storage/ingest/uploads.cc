#include "tensorkeep/storage/ingest/uploads.h"

#include <algorithm>
#include <vector>

#include <utility>
#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/new_version.h"
#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/receipts.h"

namespace tensorkeep {
namespace {

constexpr size_t kTokenBytes = 16;
constexpr int64_t kPartsPerListingStep = 256;

template <typename Request>
absl::StatusOr<std::vector<Part>> PartsOf(const Request& request) {
  std::vector<Part> parts;
  for (const v1::FileSpec& file : request.files()) {
    TK_ASSIGN_OR_RETURN(parts.emplace_back(), Part::ForFile(file));
  }
  for (const v1::BlobInfo& blob : request.blobs()) {
    TK_ASSIGN_OR_RETURN(Part part, Part::ForBlob(blob));
    // An empty tile adds no data, and its start may equal another tile's, so it
    // is dropped.
    if (part.size > 0 || part.blob.bytes == 0) parts.push_back(std::move(part));
  }
  return parts;
}

// `records` is what the caller has added for this upload already.
absl::Status Declare(Transaction& txn, const StoreOptions& options,
                     UploadRow upload, const std::vector<Part>& parts,
                     int64_t records) {
  const QuotaGuard quota(txn, options, upload.space());
  TK_ASSIGN_OR_RETURN(const int64_t added, AddParts(txn, upload, parts));
  ChargeUpload(txn, upload.space(), upload.id, records + added);
  SaveUploadSize(txn, upload);
  return quota.Check();
}

uint64_t DurableSize(Transaction& txn, const UploadRow& upload) {
  return upload.result ? upload.size : CoveredSize(txn, upload.id);
}

v1::Upload ProtoOfUpload(const UploadRow& upload, uint64_t durable_size) {
  v1::Upload out;
  out.set_id(upload.token);
  out.set_ref(upload.ref);
  out.set_state(upload.result ? v1::UPLOAD_STATE_COMMITTED
                              : v1::UPLOAD_STATE_OPEN);
  ToProto(absl::FromUnixMicros(upload.created), out.mutable_create_time());
  ToProto(absl::FromUnixMicros(upload.expires), out.mutable_expire_time());
  out.set_size(upload.size);
  out.set_durable_size(durable_size);
  return out;
}

// Where a list of missing ranges goes on. It carries the durable size, so that
// only the first page has to add it up.
struct Cursor {
  uint64_t part = 0;
  uint64_t offset = 0;
  uint64_t durable_size = 0;

  static absl::StatusOr<Cursor> Parse(const std::string& token) {
    const std::vector<std::string_view> fields = Split(token, '.');
    if (fields.size() != 3 || !std::ranges::all_of(fields, [](auto field) {
          return ParseUint(field).has_value();
        })) {
      return BadPageToken(token);
    }
    return Cursor{*ParseUint(fields[0]), *ParseUint(fields[1]),
                  *ParseUint(fields[2])};
  }
};

void AddMissing(const Part& part, uint64_t start, uint64_t end,
                v1::GetUploadResponse& out) {
  v1::MissingRange& range = *out.add_missing();
  if (part.file) {
    range.set_file(part.file->path());
  } else {
    range.set_blob(part.blob.name);
    if (part.tile.shape != part.blob.shape) {
      range.mutable_tile_start()->Add(part.tile.start.begin(),
                                      part.tile.start.end());
    }
  }
  range.set_offset(start);
  range.set_size(end - start);
}

void ListGaps(const Part& part, const std::vector<Piece>& pieces,
              const Cursor& cursor, v1::GetUploadResponse& out) {
  const uint64_t offset =
      std::cmp_equal(part.number, cursor.part) ? cursor.offset : 0;
  ForEachGap(pieces, part.size, [&](uint64_t start, uint64_t end) {
    if (end <= offset || !out.next_page_token().empty()) return;
    if (out.missing_size() < kMaxPageSize)
      return AddMissing(part, start, end, out);
    out.set_next_page_token(
        fmt::format("{}.{}.{}", part.number, start, cursor.durable_size));
  });
}

absl::Status ListMissing(Transaction& txn, const UploadRow& upload,
                         const Cursor& cursor, v1::GetUploadResponse& out) {
  auto first = static_cast<int64_t>(std::min(cursor.part, upload.part_count));
  for (;
       std::cmp_less(first, upload.part_count) && out.next_page_token().empty();
       first += kPartsPerListingStep) {
    const int64_t end = first + kPartsPerListingStep;
    absl::flat_hash_map<int64_t, std::vector<Piece>> pieces;
    ForEachPiece(txn, upload.id, first, end, [&](const PartPiece& one) {
      pieces[one.part].push_back(one.piece);
    });
    TK_RETURN_IF_ERROR(
        ForEachPart(txn, upload.id, first, end, [&](const Part& part) {
          ListGaps(part, pieces[part.number], cursor, out);
        }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::BeginUploadResponse> BeginUpload(
    Store& store, const v1::BeginUploadRequest& request, const Caller& caller,
    const VersionRow* source) {
  TK_ASSIGN_OR_RETURN(const WriteTarget target,
                      WriteTarget::Parse(request.ref(), request.options()));
  TK_ASSIGN_OR_RETURN(const std::vector<Part> parts, PartsOf(request));
  const std::string options = request.options().SerializeAsString();
  const absl::Status room = store.catalog_disk().Admit(request.ByteSizeLong());
  return WriteOnce<v1::BeginUploadResponse>(
      store, NamespaceOf(target.ref.model), request,
      [&](Transaction& txn, v1::BeginUploadResponse& out) {
        TK_RETURN_IF_ERROR(room);  // A repeat gets its answer all the same.
        Authorship authorship{caller.In(NamespaceOf(target.ref.model))};
        TK_RETURN_IF_ERROR(target.CheckTag(txn, authorship.author, source));
        TK_ASSIGN_OR_RETURN(authorship.annotations,
                            ResolveParents(txn, target.parents));
        out.set_upload_id(ToHex(RandomBytes(kTokenBytes)));
        UploadRow upload =
            InsertUpload(txn, out.upload_id(), target.ref, options, authorship,
                         store.options().upload_lease);
        return Declare(txn, store.options(), std::move(upload), parts,
                       kUploadRecordBytes + std::ssize(options));
      });
}

absl::Status ExtendUpload(Store& store,
                          const v1::ExtendUploadRequest& request) {
  TK_ASSIGN_OR_RETURN(const std::vector<Part> parts, PartsOf(request));
  TK_RETURN_IF_ERROR(store.catalog_disk().Admit(request.ByteSizeLong()));
  TK_ASSIGN_OR_RETURN(const UploadRow found,
                      LookUpUpload(store, request.upload_id()));
  return store.catalog().Write(Lock::Of(found.space()), [&](Transaction& txn) {
    TK_RETURN_IF_ERROR(
        RenewUpload(txn, request.upload_id(), store.options().upload_lease));
    TK_ASSIGN_OR_RETURN(UploadRow upload, FindUpload(txn, request.upload_id()));
    return Declare(txn, store.options(), std::move(upload), parts, 0);
  });
}

absl::StatusOr<UploadRow> LookUpUpload(Store& store,
                                       const std::string& upload_id) {
  return store.catalog().Query(FindUpload, upload_id);
}

absl::StatusOr<UploadRow> UseUpload(Store& store,
                                    const std::string& upload_id) {
  const absl::Duration lease = store.options().upload_lease;
  Micros now = 0;
  TK_ASSIGN_OR_RETURN(
      UploadRow upload, store.catalog().Query([&](Transaction& txn) {
        absl::StatusOr<UploadRow> found = FindUpload(txn, upload_id);
        now = txn.now();
        return found;
      }));
  if (upload.result) return AlreadyCommitted(upload_id);
  if (upload.expires >= After(now, lease * 0.99)) return upload;
  TK_RETURN_IF_ERROR(store.catalog().Write(
      Lock::Of(upload.space()),
      [&](Transaction& txn) { return RenewUpload(txn, upload_id, lease); },
      Catalog::Sync::kLazy));
  return upload;
}

absl::StatusOr<FoundChunks> HoldForUpload(Store& store, const UploadRow& upload,
                                          std::span<const Digest> hashes,
                                          Catalog::Sync sync) {
  const auto hold = [&](Transaction& txn) -> absl::StatusOr<FoundChunks> {
    FoundChunks held = HoldSoundChunks(txn, upload.id, upload.space(), hashes);
    TK_RETURN_IF_ERROR(
        RenewUpload(txn, upload.token, store.options().upload_lease));
    return held;
  };
  return store.catalog().Update(Lock::Of(upload.space()), hold, sync);
}

absl::StatusOr<bool> DeclaresFile(Store& store, const std::string& upload_id,
                                  std::string_view path) {
  const std::string key = FileKey(path);
  bool declared = false;
  TK_RETURN_IF_ERROR(
      store.catalog().Read([&](Transaction& txn) -> absl::Status {
        TK_ASSIGN_OR_RETURN(const UploadRow upload, FindUpload(txn, upload_id));
        return ForEachPartFrom(
            txn, upload.id, key, /*more=*/0,
            [&](const Part& part) { declared = part.Key() == key; });
      }));
  return declared;
}

absl::StatusOr<v1::GetUploadResponse> GetUpload(
    Store& store, const v1::GetUploadRequest& request) {
  v1::GetUploadResponse out;
  TK_RETURN_IF_ERROR(store.catalog().Read([&](Transaction& txn) {
    out.Clear();
    TK_ASSIGN_OR_RETURN(const UploadRow upload,
                        FindUpload(txn, request.upload_id()));
    TK_ASSIGN_OR_RETURN(const Cursor cursor,
                        request.page_token().empty()
                            ? Cursor{.durable_size = DurableSize(txn, upload)}
                            : Cursor::Parse(request.page_token()));
    *out.mutable_upload() = ProtoOfUpload(upload, cursor.durable_size);
    return upload.result ? absl::OkStatus()
                         : ListMissing(txn, upload, cursor, out);
  }));
  return out;
}

absl::StatusOr<v1::ListUploadsResponse> ListUploads(
    Store& store, const v1::ListUploadsRequest& request, const Scope& scope) {
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query([&](Transaction& txn) {
    std::vector<UploadRow> uploads;
    std::string after = request.page_token();
    const auto keep = [&](UploadRow upload) {
      after = upload.token;
      if (!scope.Contains(upload.space())) return;
      v1::WriteOptions().Swap(&upload.options);  // Frees its metadata.
      uploads.push_back(std::move(upload));
    };
    for (int64_t wanted = limit; wanted > 0;
         wanted = limit - std::ssize(uploads)) {
      if (ForEachOpenUpload(txn, after, wanted, keep) < wanted) break;
    }
    v1::ListUploadsResponse out;
    for (const UploadRow& upload : uploads) {
      *out.add_uploads() = ProtoOfUpload(upload, DurableSize(txn, upload));
    }
    out.set_next_page_token(
        EndPage(*out.mutable_uploads(), limit,
                [](const v1::Upload& upload) { return upload.id(); }));
    return out;
  });
}

absl::StatusOr<v1::AbortUploadResponse> AbortUpload(
    Store& store, const v1::AbortUploadRequest& request) {
  TK_RETURN_IF_ERROR(store.catalog().Write(Lock::None(), [&](Transaction& txn) {
    absl::Status open =
        RenewUpload(txn, request.upload_id(), absl::ZeroDuration());
    if (ReasonOf(open) == Reason::kUploadNotFound) return absl::OkStatus();
    ExpireUpload(txn, request.upload_id());
    return open;
  }));
  return v1::AbortUploadResponse();
}

}  // namespace tensorkeep
