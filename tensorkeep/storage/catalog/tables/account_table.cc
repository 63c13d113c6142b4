#include "tensorkeep/storage/catalog/tables/account_table.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {
namespace {

struct UploadCharge {
  std::string space;
  Account account;
};

UploadCharge ChargeOfUpload(Transaction& txn, int64_t upload) {
  UploadCharge charge;
  txn.Each(
      "SELECT namespace, record_size, excused_size FROM upload_charges "
      "WHERE upload = ?1",
      {upload}, [&](const Row& row) {
        charge = {row.Text(0), {.records = row.Int(1), .excused = row.Int(2)}};
      });
  return charge;
}

void AddToUpload(Transaction& txn, std::string_view space, int64_t upload,
                 const Account& change) {
  if (change.records == 0 && change.excused == 0) return;
  txn.Run(
      "INSERT INTO upload_charges AS u VALUES (?1, ?2, ?3, ?4) "
      "ON CONFLICT (upload) DO UPDATE SET record_size = u.record_size + ?3, "
      "excused_size = u.excused_size + ?4",
      {upload, space, change.records, change.excused});
  Charge(txn, space, change);
}

}  // namespace

Pending<std::optional<Account>> AskForAccount(Transaction& txn,
                                              std::string_view space) {
  return txn.Ask<Account>(
      "SELECT chunk_size, record_size, excused_size FROM accounts WHERE "
      "namespace = ?1",
      {space});
}

Account AccountOf(Transaction& txn, std::string_view space) {
  return AskForAccount(txn, space)->value_or(Account());
}

std::vector<std::pair<std::string, Account>> AllAccounts(Transaction& txn) {
  std::vector<std::pair<std::string, Account>> accounts;
  txn.Each("SELECT * FROM accounts", {}, [&](const Row& row) {
    accounts.emplace_back(row.Text(0),
                          Account{row.Int(1), row.Int(2), row.Int(3)});
  });
  return accounts;
}

std::string NextNamespace(Transaction& txn, std::string_view space) {
  const std::optional<std::string> storing = txn.Text(
      "SELECT namespace FROM accounts WHERE namespace > ?1 "
      "ORDER BY namespace LIMIT 1",
      {space});
  const std::optional<std::string> limited = txn.Text(
      "SELECT namespace FROM quotas WHERE namespace > ?1 "
      "ORDER BY namespace LIMIT 1",
      {space});
  if (storing && limited) return std::min(*storing, *limited);
  return storing.value_or(limited.value_or(""));
}

Pending<std::optional<int64_t>> AskForOwnQuota(Transaction& txn,
                                               std::string_view space) {
  return txn.Ask<int64_t>("SELECT size FROM quotas WHERE namespace = ?1",
                          {space});
}

void SaveQuota(Transaction& txn, std::string_view space,
               std::optional<int64_t> size) {
  txn.Run("DELETE FROM quotas WHERE namespace = ?1", {space});
  if (size) txn.Run("INSERT INTO quotas VALUES (?1, ?2)", {space, *size});
  NoteChange(txn, {Subject::Kind::kQuota, std::string(space)});
}

void Charge(Transaction& txn, std::string_view space, const Account& change) {
  txn.Run(
      "INSERT INTO accounts AS a VALUES (?1, ?2, ?3, ?4) "
      "ON CONFLICT (namespace) DO UPDATE SET chunk_size = a.chunk_size + ?2, "
      "record_size = a.record_size + ?3, excused_size = a.excused_size + ?4",
      {space, change.chunks, change.records, change.excused});
  if (change.records <= 0) {
    txn.Run("DELETE FROM accounts WHERE namespace = ?1 AND record_size = 0",
            {space});
  }
}

void ChargeVersions(Transaction& txn, std::string_view space, int64_t count,
                    int64_t manifest_bytes) {
  if (count == 0) return;
  Charge(txn, space, {.records = count * kVersionRecordBytes + manifest_bytes});
}

void RefundVersions(Transaction& txn, std::string_view space,
                    std::span<const int64_t> versions) {
  ChargeVersions(txn, space, -std::ssize(versions),
                 -SizeOfManifests(txn, versions));
}

void ChargeUpload(Transaction& txn, std::string_view space, int64_t upload,
                  int64_t records) {
  AddToUpload(txn, space, upload, {.records = records});
}

void RefundUpload(Transaction& txn, int64_t upload) {
  const auto [space, account] = ChargeOfUpload(txn, upload);
  if (space.empty()) return;
  txn.Run("DELETE FROM upload_charges WHERE upload = ?1", {upload});
  Charge(txn, space,
         {.records = -account.records, .excused = -account.excused});
}

void RefundUploadRecords(Transaction& txn, int64_t upload) {
  const auto [space, account] = ChargeOfUpload(txn, upload);
  AddToUpload(txn, space, upload, {.records = -account.records});
}

void Excuse(Transaction& txn, std::string_view space, int64_t upload,
            int64_t bytes, int64_t most) {
  const int64_t left = most - ChargeOfUpload(txn, upload).account.excused;
  AddToUpload(txn, space, upload, {.excused = std::min(bytes, left)});
}

void EndExcuse(Transaction& txn, int64_t upload) {
  const auto [space, account] = ChargeOfUpload(txn, upload);
  AddToUpload(txn, space, upload, {.excused = -account.excused});
}

void Recount(Transaction& txn) {
  absl::flat_hash_map<std::string, Account> accounts;
  txn.Each(
      "SELECT namespace, sum(stored_size), count(*) FROM chunks "
      "GROUP BY namespace",
      {}, [&](const Row& row) {
        accounts[row.Text(0)] = {row.Int(1), row.Int(2) * kChunkRecordBytes};
      });
  txn.Each(
      "SELECT model, (SELECT sum(length(bytes)) FROM manifest_pages "
      "WHERE version = v.id) FROM versions v",
      {}, [&](const Row& row) {
        accounts[std::string(NamespaceOf(row.View(0)))].records +=
            kVersionRecordBytes + row.Int(1);
      });
  txn.Each(
      "SELECT model, length(bytes) FROM annotations UNION ALL "
      "SELECT model, count(*) * ?1 FROM labels GROUP BY model",
      {kLabelRecordBytes}, [&](const Row& row) {
        accounts[std::string(NamespaceOf(row.View(0)))].records += row.Int(1);
      });
  std::vector<std::tuple<std::string, int64_t, int64_t>> uploads;
  txn.Each(
      "SELECT ref, id, length(options), "
      "(SELECT sum(?1 + length(key) + length(declaration) + length(plan)) "
      "FROM parts WHERE upload = u.id), "
      "(SELECT count(*) FROM pieces WHERE upload = u.id) "
      "FROM uploads u WHERE committed = 0",
      {kPartRecordBytes}, [&](const Row& row) {
        uploads.emplace_back(NamespaceOf(row.View(0)), row.Int(1),
                             kUploadRecordBytes + row.Int(2) + row.Int(3) +
                                 row.Int(4) * kPieceRecordBytes);
      });

  txn.Run("DELETE FROM accounts");
  txn.Run("DELETE FROM upload_charges");
  for (const auto& [space, account] : accounts) Charge(txn, space, account);
  for (const auto& [space, upload, records] : uploads) {
    ChargeUpload(txn, space, upload, records);
  }
}

}  // namespace tensorkeep
