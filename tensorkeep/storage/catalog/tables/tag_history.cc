// Writes with a time to live must not grow the history for ever. So a move goes
// with the last of its two versions if that had one, a tag keeps only its last
// few expiries, and an expiry that is all that is left of a tag goes with age.

#include "tensorkeep/storage/catalog/tables/tag_history.h"

#include <string>
#include <utility>
#include <vector>

#include <array>
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"

namespace tensorkeep {
namespace {

constexpr int kExpiriesPerTag = 10;

// How far back in a tag's history the expiries are counted.
constexpr int kMovesSearched = 100;

// The digits of an id in a variable's name, so that names sort as the ids do.
constexpr size_t kMoveIdDigits = 19;

std::string ExpiryVariable(const Ref& tag, int64_t id) {
  return fmt::format("{}{:0{}}{}", Variable::kExpiry, id, kMoveIdDigits,
                     tag.ToString());
}

void ForgetMove(Transaction& txn, const Ref& tag, int64_t id) {
  txn.Run("DELETE FROM tag_moves WHERE model = ?1 AND name = ?2 AND id = ?3",
          {tag.model, tag.tag, id});
}

void ForgetSurplusExpiries(Transaction& txn, const Ref& tag) {
  std::vector<int64_t> expiries;
  for (const MoveRow& move : MovesBefore(txn, tag, kNever, kMovesSearched)) {
    if (move.kind == MoveRow::Kind::kExpiry) expiries.push_back(move.id);
  }
  for (size_t i = kExpiriesPerTag; i < expiries.size(); ++i) {
    ForgetMove(txn, tag, expiries[i]);
    ClearVariable(txn, ExpiryVariable(tag, expiries[i]));
  }
}

// Without the expiry, such a move would seem to be where the tag still is.
bool FollowsAMove(Transaction& txn, const Ref& tag, int64_t id) {
  const std::vector<MoveRow> earlier = MovesBefore(txn, tag, id, 1);
  return !earlier.empty() && earlier.front().to != 0;
}

MoveRow ExpiryOf(Ref tag, uint64_t number, Micros time) {
  return {.tag = std::move(tag),
          .from = number,
          .time = time,
          .kind = MoveRow::Kind::kExpiry};
}

void AddExpiry(Transaction& txn, const MoveRow& expiry) {
  SetVariable(txn, ExpiryVariable(expiry.tag, RecordMove(txn, expiry)),
              txn.now());
  ForgetSurplusExpiries(txn, expiry.tag);
}

}  // namespace

MoveRow MoveRow::From(const Row& row) {
  return {{.model = row.Text(0), .tag = row.Text(1)},
          row.Int(2),
          row.Uint(3),
          row.Uint(4),
          row.Int(5),
          static_cast<Kind>(row.Int(6))};
}

v1::TagMove MoveRow::ToProto() const {
  v1::TagMove move;
  move.set_model(tag.model);
  move.set_tag(tag.tag);
  move.set_from_version(from);
  move.set_to_version(to);
  tensorkeep::ToProto(absl::FromUnixMicros(time), move.mutable_time());
  move.set_expired(kind == Kind::kExpiry);
  return move;
}

int64_t RecordMove(Transaction& txn, const MoveRow& move) {
  // Moves of one model conflict on its row, so their ids rise in the order of
  // their commits, and a watcher misses none.
  TouchModel(txn, move.tag.model);
  const int64_t id = txn.NextId();
  txn.Run("INSERT INTO tag_moves VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
          {move.tag.model, move.tag.tag, id, move.from, move.to, move.time,
           static_cast<int>(move.kind)});
  return id;
}

int64_t LastMoveId(Transaction& txn, std::string_view model) {
  return txn.IntOrZero("SELECT max(id) FROM tag_moves WHERE model = ?1",
                       {model});
}

std::vector<MoveRow> MovesAfter(Transaction& txn, const Ref& ref,
                                uint64_t after, int limit) {
  if (ref.tag.empty()) {
    return txn.All<MoveRow>(
        "SELECT * FROM tag_moves "
        "WHERE model = ?1 AND id > ?2 ORDER BY id LIMIT ?3",
        {ref.model, after, limit});
  }
  return txn.All<MoveRow>(
      "SELECT * FROM tag_moves "
      "WHERE model = ?1 AND name = ?2 AND id > ?3 ORDER BY id LIMIT ?4",
      {ref.model, ref.tag, after, limit});
}

std::vector<MoveRow> MovesBefore(Transaction& txn, const Ref& tag,
                                 int64_t before, int limit) {
  return txn.All<MoveRow>(
      "SELECT * FROM tag_moves "
      "WHERE model = ?1 AND name = ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4",
      {tag.model, tag.tag, before, limit});
}

std::optional<MoveRow> PendingExpiry(Transaction& txn, const Ref& tag,
                                     Micros time) {
  std::optional<MoveRow> expiry;
  txn.Each(
      "SELECT number, expires FROM tags JOIN versions USING (model, number) "
      "WHERE model = ?1 AND name = ?2 AND deleted = 0 AND expires <= ?3",
      {tag.model, tag.tag, time},
      [&](const Row& row) { expiry = ExpiryOf(tag, row.Uint(0), row.Int(1)); });
  return expiry;
}

void RecordExpiry(Transaction& txn, const Ref& tag, Micros time) {
  if (const std::optional<MoveRow> expiry = PendingExpiry(txn, tag, time)) {
    AddExpiry(txn, *expiry);
    SaveTag(txn, tag, 0);
  }
}

std::optional<uint64_t> TakeUndoableMove(Transaction& txn, const Ref& tag) {
  return txn.Int(
      "UPDATE tag_moves SET undoable = 0 WHERE model = ?1 AND name = ?2 AND "
      "id = (SELECT id FROM tag_moves m WHERE model = ?1 AND name = ?2 AND "
      "undoable = 1 AND coalesce((SELECT max(expires) FROM versions "
      "WHERE model = ?1 AND number IN (m.from_number, m.to_number)), ?4) > ?3 "
      "ORDER BY id DESC LIMIT 1) RETURNING from_number",
      {tag.model, tag.tag, txn.now(), kNever});
}

void EndTagsOf(Transaction& txn, const VersionRow& gone) {
  const std::array<SqlValue, 2> key = {gone.model, gone.number};
  const std::vector<TagRow> tags = RemoveTagsOf(txn, gone);
  if (gone.expires == kNever) return;
  txn.Run(
      "DELETE FROM tag_moves WHERE model = ?1 AND to_number = ?2 "
      "AND NOT EXISTS (SELECT 1 FROM versions "
      "WHERE model = ?1 AND number = from_number)",
      key);
  txn.Run(
      "DELETE FROM tag_moves WHERE model = ?1 AND from_number = ?2 "
      "AND undoable <> 2 AND NOT EXISTS (SELECT 1 FROM versions "
      "WHERE model = ?1 AND number = to_number)",
      key);
  if (gone.deleted) return;  // Its tags went with the deletion.
  for (const TagRow& tag : tags) {
    AddExpiry(txn, ExpiryOf({.model = gone.model, .tag = tag.name}, gone.number,
                            gone.expires));
  }
}

int64_t ForgetOldExpiries(Transaction& txn, Micros time, absl::Duration age,
                          int64_t limit) {
  int64_t count = 0;
  for (const auto& [name, recorded] :
       VariablesUnder(txn, Variable::kExpiry, limit)) {
    // One from the future was recorded by a wrong clock, and goes too.
    if (recorded >= After(time, -age) && recorded <= After(txn.now(), age)) {
      continue;
    }
    ++count;
    ClearVariable(txn, name);
    const std::string rest = name.substr(Variable::kExpiry.size());
    const std::string digits = rest.substr(0, kMoveIdDigits);
    const auto id = static_cast<int64_t>(ParseUint(digits).value_or(0));
    const absl::StatusOr<Ref> tag = Ref::Parse(rest.substr(digits.size()));
    if (tag.ok() && !FollowsAMove(txn, *tag, id)) ForgetMove(txn, *tag, id);
  }
  return count;
}

}  // namespace tensorkeep
