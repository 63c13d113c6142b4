#include "tensorkeep/storage/catalog/tables/upload_table.h"

#include <tuple>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {
namespace {

absl::Status UploadNotFound(const std::string& token) {
  return Error(Reason::kUploadNotFound,
               "upload {} not found: it is unknown, aborted or expired",
               Quote(token));
}

}  // namespace

UploadRow UploadRow::From(const Row& row) {
  UploadRow upload{.id = row.Int(0),
                   .token = row.Text(1),
                   .ref = row.Text(2),
                   .created = row.Int(4),
                   .expires = row.Int(5),
                   .part_count = row.Uint(6),
                   .size = row.Uint(7)};
  std::ignore = upload.options.ParseFromString(row.Text(3));
  if (row.Int(8) != 0)
    std::ignore = upload.result.emplace().ParseFromString(row.Text(9));
  RecordReader signed_by(row.View(10));
  upload.authorship = {{std::string(signed_by.Text()), signed_by.Uint() != 0},
                       Annotations::Decode(signed_by.rest())};
  return upload;
}

absl::StatusOr<UploadRow> FindUpload(Transaction& txn,
                                     const std::string& token) {
  std::optional<UploadRow> upload =
      txn.One<UploadRow>("SELECT * FROM uploads WHERE token = ?1", {token});
  if (!upload || upload->expires <= txn.now()) return UploadNotFound(token);
  return *std::move(upload);
}

absl::Status AlreadyCommitted(const std::string& token) {
  return Error(Reason::kUploadClosed, "upload {} is already committed",
               Quote(token));
}

absl::Status RenewUpload(Transaction& txn, const std::string& token,
                         absl::Duration lease) {
  return CheckRenewal(txn, token, AskToRenewUpload(txn, token, lease));
}

Pending<int64_t> AskToRenewUpload(Transaction& txn, const std::string& token,
                                  absl::Duration lease) {
  return txn.AskToChange(
      "UPDATE uploads SET expires = ?3 "
      "WHERE token = ?1 AND expires + 0 > ?2 AND committed + 0 = 0",
      {token, txn.now(), After(txn.now(), lease)});
}

absl::Status CheckRenewal(Transaction& txn, const std::string& token,
                          const Pending<int64_t>& renewed) {
  if (*renewed == 1) return absl::OkStatus();
  TK_RETURN_IF_ERROR(FindUpload(txn, token).status());
  return AlreadyCommitted(token);
}

int64_t ForEachOpenUpload(Transaction& txn, const std::string& token,
                          int64_t limit,
                          absl::FunctionRef<void(UploadRow)> visit) {
  // A copy, since the statement borrows it, and `visit` may change `token`.
  return txn.Each(
      "SELECT * FROM uploads WHERE token > ?1 AND committed = 0 "
      "AND expires > ?2 ORDER BY token LIMIT ?3",
      {std::string(token), txn.now(), limit},
      [&](const Row& row) { visit(UploadRow::From(row)); });
}

std::vector<Ref> BasesOfOpenUploads(Transaction& txn, const std::string& space,
                                    Micros horizon, int64_t except) {
  std::vector<Ref> refs;
  txn.Each(
      "SELECT * FROM uploads WHERE committed = 0 AND ref >= ?1 AND ref < ?2 "
      "AND expires > ?3 AND id <> ?4",
      {space + '/', PastNamespace(space), horizon, except},
      [&](const Row& row) {
        const UploadRow upload = UploadRow::From(row);
        if (!upload.options.has_derive_from()) return;
        const auto ref = Ref::Parse(upload.options.derive_from().ref());
        if (ref.ok()) refs.push_back(*ref);
      });
  return refs;
}

std::vector<UploadRow> OpenUploadsTo(Transaction& txn, std::string_view ref) {
  return txn.All<UploadRow>(
      "SELECT * FROM uploads WHERE committed = 0 AND ref = ?1 "
      "AND expires + 0 > ?2 ORDER BY id + 0 DESC",
      {ref, txn.now()});
}

std::optional<std::string> AnyOpenUploadTo(Transaction& txn,
                                           const std::string& model) {
  for (const auto& [first, end] :
       {std::pair(model, model + '\x01'), {model + ':', model + ';'}}) {
    if (auto token = txn.Text("SELECT token FROM uploads WHERE committed = 0 "
                              "AND ref >= ?1 AND ref < ?2 "
                              "AND expires + 0 > ?3 ORDER BY ref LIMIT 1",
                              {first, end, txn.now()})) {
      return token;
    }
  }
  return std::nullopt;
}

int64_t CountOpenUploads(Transaction& txn) {
  return txn.IntOrZero(
      "SELECT count(*) FROM uploads WHERE committed = 0 AND expires > ?1",
      {txn.now()});
}

int64_t CountExpiredUploads(Transaction& txn, Micros horizon) {
  return txn.IntOrZero(
      "SELECT count(*) FROM uploads WHERE committed = 0 AND expires <= ?1",
      {horizon});
}

UploadRow InsertUpload(Transaction& txn, std::string_view token, const Ref& ref,
                       std::string_view options, const Authorship& authorship,
                       absl::Duration lease) {
  RecordWriter signed_by;
  signed_by.Text(authorship.author.name);
  signed_by.Uint(authorship.author.is_admin ? 1 : 0);
  signed_by.Raw(authorship.annotations.Encode());
  return txn
      .One<UploadRow>(
          "INSERT INTO uploads VALUES (next_id(), ?1, ?2, ?3, ?4, ?5, 0, 0, 0, "
          "?6, ?7) RETURNING *",
          {token, ref.ToString(), Binary{options}, txn.now(),
           After(txn.now(), lease), Binary{}, Binary{signed_by.bytes()}})
      .value_or(UploadRow());
}

void SaveUploadSize(Transaction& txn, const UploadRow& upload) {
  txn.Run("UPDATE uploads SET part_count = ?2, size = ?3 WHERE id = ?1",
          {upload.id, upload.part_count, upload.size});
}

void SaveUploadResult(Transaction& txn, int64_t id,
                      const v1::CommitUploadResponse& result, Micros expires) {
  txn.Run(
      "UPDATE uploads SET committed = 2, result = ?2, options = ?3, "
      "authorship = ?3, expires = ?4 WHERE id = ?1",
      {id, Binary{result.SerializeAsString()}, Binary{}, expires});
}

void ExpireUpload(Transaction& txn, std::string_view token) {
  txn.Run("UPDATE uploads SET expires = 0 WHERE token = ?1", {token});
}

std::vector<UploadRow> UntidyUploads(Transaction& txn, int64_t limit) {
  return txn.All<UploadRow>(
      "SELECT * FROM uploads WHERE committed = 2 AND id > 0 ORDER BY id LIMIT "
      "?1",
      {limit});
}

void MarkUploadTidy(Transaction& txn, int64_t id) {
  txn.Run("UPDATE uploads SET committed = 1 WHERE id = ?1", {id});
}

int64_t RemoveCommittedUploads(Transaction& txn, Micros horizon,
                               int64_t limit) {
  return txn.Change(
      "DELETE FROM uploads WHERE id IN (SELECT id FROM uploads WHERE committed "
      "= 1 AND expires <= ?1 LIMIT ?2)",
      {horizon, limit});
}

std::optional<UploadRow> AnExpiredUpload(Transaction& txn, Micros horizon) {
  return txn.One<UploadRow>(
      "SELECT * FROM uploads WHERE committed = 0 AND expires <= ?1 ORDER BY "
      "expires LIMIT 1",
      {horizon});
}

bool TakeExpiredUpload(Transaction& txn, int64_t id, Micros horizon) {
  return txn.Change(
             "UPDATE uploads SET expires = 0 WHERE id = ?1 AND committed + 0 = "
             "0 AND expires + 0 <= ?2",
             {id, horizon}) == 1;
}

void RemoveUpload(Transaction& txn, int64_t id) {
  txn.Run("DELETE FROM uploads WHERE id = ?1", {id});
}

}  // namespace tensorkeep
