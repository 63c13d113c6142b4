// The table `uploads`. An upload is open until it is committed or its lease
// expires. A committed one keeps its row, with the answer, until it expires.
// It is *untidy* for as long as it still has parts, or holds that its version
// does not need.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_UPLOAD_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_UPLOAD_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/model/annotations.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

// Who began an upload, and the parents that it named, as they were then.
struct Authorship {
  Author author;
  Annotations annotations;
};

struct UploadRow {
  int64_t id = 0;     // As a holder of chunks.
  std::string token;  // The API's upload id.
  std::string ref;
  v1::WriteOptions options;
  Micros created = 0;
  Micros expires = 0;
  uint64_t part_count = 0;
  uint64_t size = 0;
  std::optional<v1::CommitUploadResponse> result;  // Once it is committed.
  Authorship authorship;

  // From all the columns of the table.
  static UploadRow From(const Row& row);

  std::string_view space() const { return NamespaceOf(ref); }
};

// kUploadNotFound if it is unknown, aborted or expired.
absl::StatusOr<UploadRow> FindUpload(Transaction& txn,
                                     const std::string& token);

// The kUploadClosed error for an upload that has its result.
absl::Status AlreadyCommitted(const std::string& token);

// Extends the lease. Fails as FindUpload does, or with kUploadClosed.
absl::Status RenewUpload(Transaction& txn, const std::string& token,
                         absl::Duration lease);
// The same in two steps, between which other statements can be queued.
Pending<int64_t> AskToRenewUpload(Transaction& txn, const std::string& token,
                                  absl::Duration lease);
absl::Status CheckRenewal(Transaction& txn, const std::string& token,
                          const Pending<int64_t>& renewed);

// The first `limit` open ones after `token`, in order of token. `visit` must
// not use `txn`. Returns how many it visited.
int64_t ForEachOpenUpload(Transaction& txn, const std::string& token,
                          int64_t limit,
                          absl::FunctionRef<void(UploadRow)> visit);

// The refs that the namespace's uploads derive from, but for the upload
// `except` and those that expired by `horizon`.
std::vector<Ref> BasesOfOpenUploads(Transaction& txn, const std::string& space,
                                    Micros horizon, int64_t except);

// Those that were begun with exactly this ref, newest first.
std::vector<UploadRow> OpenUploadsTo(Transaction& txn, std::string_view ref);

// The token of any open upload to the model, or to one of its tags.
std::optional<std::string> AnyOpenUploadTo(Transaction& txn,
                                           const std::string& model);

int64_t CountOpenUploads(Transaction& txn);

// Of those that were never committed.
int64_t CountExpiredUploads(Transaction& txn, Micros horizon);

// `options` is a serialized v1::WriteOptions.
UploadRow InsertUpload(Transaction& txn, std::string_view token, const Ref& ref,
                       std::string_view options, const Authorship& authorship,
                       absl::Duration lease);

// Saves its part_count and size.
void SaveUploadSize(Transaction& txn, const UploadRow& upload);
// It leaves the upload untidy.
void SaveUploadResult(Transaction& txn, int64_t id,
                      const v1::CommitUploadResponse& result, Micros expires);
void ExpireUpload(Transaction& txn, std::string_view token);

std::vector<UploadRow> UntidyUploads(Transaction& txn, int64_t limit);
void MarkUploadTidy(Transaction& txn, int64_t id);

// Returns how many it removed, up to `limit`. Their holds are their versions'
// now, so nothing else goes with them.
int64_t RemoveCommittedUploads(Transaction& txn, Micros horizon, int64_t limit);

// One that expired by `horizon`, and was never committed.
std::optional<UploadRow> AnExpiredUpload(Transaction& txn, Micros horizon);
// If the upload still is such a one, moves its expiry to the epoch, so that no
// step of the clock revives it.
bool TakeExpiredUpload(Transaction& txn, int64_t id, Micros horizon);
void RemoveUpload(Transaction& txn, int64_t id);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_UPLOAD_TABLE_H_
