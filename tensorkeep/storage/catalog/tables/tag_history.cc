// Writes with a time to live must not grow the history for ever. So a move goes
// with the last of its two versions if that had one, a tag keeps only its last
// few expiries, and an expiry that is all that is left of a tag goes with age.

#include "tensorkeep/storage/catalog/tables/tag_history.h"

#include <string>
#include <utility>
#include <vector>

#include <algorithm>
#include <iterator>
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
  NoteChange(txn, {Subject::Kind::kMove, tag.model, "", id});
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
  RecordMove(txn, expiry);
  ForgetSurplusExpiries(txn, expiry.tag);
}

}  // namespace

MoveRow MoveRow::From(const Row& row) {
  return {{.model = row.Text(0), .tag = row.Text(1)},
          row.Int(2),
          row.Uint(3),
          row.Uint(4),
          row.Int(5),
          static_cast<Kind>(row.Int(6)),
          row.Text(7),
          row.Text(8)};
}

v1::TagMove MoveRow::ToProto() const {
  v1::TagMove move;
  move.set_model(tag.model);
  move.set_tag(tag.tag);
  move.set_from_version(from);
  move.set_to_version(to);
  tensorkeep::ToProto(absl::FromUnixMicros(time), move.mutable_time());
  move.set_expired(kind == Kind::kExpiry);
  move.set_author(author);
  move.set_message(message);
  return move;
}

int64_t RecordMove(Transaction& txn, const MoveRow& move) {
  // The id is taken under the namespace's lock, so a model's ids rise in the
  // order of their commits, and a watcher misses none.
  MoveRow recorded = move;
  recorded.id = txn.NextId();
  InsertMoveRows(txn, {&recorded, 1});
  NoteChange(txn, {Subject::Kind::kMove, move.tag.model, "", recorded.id});
  return recorded.id;
}

void InsertMoveRows(Transaction& txn, std::span<const MoveRow> moves) {
  txn.RunForEach(
      "INSERT INTO tag_moves VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
      moves, [](const MoveRow& move) {
        return std::tuple(move.tag.model, move.tag.tag, move.id, move.from,
                          move.to, move.time, static_cast<int>(move.kind),
                          move.author, move.message);
      });
  for (const MoveRow& move : moves) {
    if (move.kind == MoveRow::Kind::kExpiry)
      SetVariable(txn, ExpiryVariable(move.tag, move.id), txn.now());
  }
}

int64_t LastMoveId(Transaction& txn, std::string_view model) {
  return txn.IntOrZero("SELECT max(id) FROM tag_moves WHERE model = ?1",
                       {model});
}

// With "name = ?2", here and below, the index of all the model's moves would
// give the order too, and could be chosen.
std::vector<MoveRow> MovesAfter(Transaction& txn, const Ref& ref,
                                uint64_t after, int limit) {
  if (ref.tag.empty()) {
    return txn.All<MoveRow>(
        "SELECT * FROM tag_moves "
        "WHERE model = ?1 AND id > ?2 ORDER BY id LIMIT ?3",
        {ref.model, after, limit});
  }
  return txn.All<MoveRow>(
      "SELECT * FROM tag_moves WHERE model = ?1 AND name <= ?2 "
      "AND (name, id) > (?2, ?3) ORDER BY name, id LIMIT ?4",
      {ref.model, ref.tag, after, limit});
}

std::vector<MoveRow> MovesBefore(Transaction& txn, const Ref& tag,
                                 int64_t before, int limit) {
  return txn.All<MoveRow>(
      "SELECT * FROM tag_moves WHERE model = ?1 AND name >= ?2 "
      "AND (name, id) < (?2, ?3) ORDER BY name DESC, id DESC LIMIT ?4",
      {tag.model, tag.tag, before, limit});
}

std::optional<MoveRow> PendingExpiry(Transaction& txn, const Ref& tag,
                                     Micros time) {
  std::optional<MoveRow> expiry;
  txn.Each(
      "SELECT number, expires FROM versions WHERE model = ?1 "
      "AND number = (SELECT number FROM tags WHERE model = ?1 AND name = ?2) "
      "AND deleted + 0 = 0 AND expires <= ?3",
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
  const std::optional<MoveRow> undone = txn.One<MoveRow>(
      "UPDATE tag_moves SET undoable = 0 WHERE model = ?1 AND name = ?2 AND "
      "id = (SELECT id FROM tag_moves m WHERE model = ?1 AND name BETWEEN ?2 "
      "AND ?2 "
      "AND undoable = 1 AND coalesce((SELECT max(expires) FROM versions "
      "WHERE model = ?1 AND number IN (m.from_number, m.to_number)), ?4) > ?3 "
      "ORDER BY name DESC, id DESC LIMIT 1) RETURNING *",
      {tag.model, tag.tag, txn.now(), kNever});
  if (!undone) return std::nullopt;
  NoteChange(txn, {Subject::Kind::kMove, tag.model, "", undone->id});
  return undone->from;
}

void EndTagsOf(Transaction& txn, std::span<const VersionRow> gone) {
  std::vector<VersionRow> expired;
  std::ranges::copy_if(
      gone, std::back_inserter(expired),
      [](const VersionRow& version) { return version.expires != kNever; });
  std::vector<SizedSubject> forgotten;
  for (const char* sql :
       {"DELETE FROM tag_moves WHERE model = ?1 AND to_number = ?2 "
        "AND (SELECT 1 FROM versions WHERE model = ?1 AND number = "
        "from_number) IS NULL RETURNING model, id",
        "DELETE FROM tag_moves WHERE model = ?1 AND from_number = ?2 AND "
        "undoable <> 2 "
        "AND (SELECT 1 FROM versions WHERE model = ?1 AND number = to_number) "
        "IS NULL RETURNING model, id"}) {
    txn.RunForEach(sql, expired,
                   [](const VersionRow& version) {
                     return std::tie(version.model, version.number);
                   },
                   {[&](size_t, const Row& row) {
                     forgotten.push_back(
                         {{Subject::Kind::kMove, row.Text(0), "", row.Int(1)}});
                   }});
  }
  txn.Wait();
  NoteChanges(txn, forgotten);

  const std::vector<std::vector<Ref>> tags = RemoveTagsOf(txn, gone);
  for (size_t i = 0; i < gone.size(); ++i) {
    // The tags of a deleted version went with the deletion.
    if (gone[i].expires == kNever || gone[i].deleted) continue;
    for (const Ref& tag : tags[i])
      AddExpiry(txn, ExpiryOf(tag, gone[i].number, gone[i].expires));
  }
}

std::vector<MoveRow> OldExpiries(Transaction& txn, Micros time,
                                 absl::Duration age, int64_t limit) {
  std::vector<MoveRow> old;
  for (const auto& [name, recorded] :
       VariablesUnder(txn, Variable::kExpiry, limit)) {
    // One from the future was recorded by a wrong clock, and goes too.
    if (recorded >= After(time, -age) && recorded <= After(txn.now(), age))
      continue;
    const std::string rest = name.substr(Variable::kExpiry.size());
    const std::string digits = rest.substr(0, kMoveIdDigits);
    const MoveRow expiry{Ref::Parse(rest.substr(digits.size())).value_or(Ref()),
                         static_cast<int64_t>(ParseUint(digits).value_or(0))};
    if (ExpiryVariable(expiry.tag, expiry.id) == name) old.push_back(expiry);
  }
  return old;
}

void ForgetExpiry(Transaction& txn, const MoveRow& expiry) {
  ClearVariable(txn, ExpiryVariable(expiry.tag, expiry.id));
  if (!FollowsAMove(txn, expiry.tag, expiry.id))
    ForgetMove(txn, expiry.tag, expiry.id);
}

}  // namespace tensorkeep
