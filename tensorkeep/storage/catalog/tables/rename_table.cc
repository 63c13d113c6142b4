#include "tensorkeep/storage/catalog/tables/rename_table.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/catalog/tables/tag_history.h"

namespace tensorkeep {
namespace {

// A name that is given back makes a circle of the records of purged versions.
constexpr int kMaxRenamesFollowed = 64;

// Each gives the subjects of the model ?1, as SizedSubject reads them.
constexpr const char* kSubjectsOfModel[] = {
    ("SELECT 2, model, '', number, page, length(bytes) FROM versions "
     "LEFT JOIN manifest_pages ON version = id WHERE model = ?1"),
    ("SELECT 3, model, '', number, 0, length(message) FROM versions "
     "WHERE model = ?1"),
    ("SELECT 11, model, '', number, 0, length(bytes) FROM annotations "
     "WHERE model = ?1"),
    ("SELECT 4, model, '', id, 0, length(message) FROM tag_moves "
     "WHERE model = ?1"),
    "SELECT 5, model, name, 0, 0, 0 FROM tags WHERE model = ?1",
};

constexpr const char* kMovesOfRows[] = {
    "UPDATE versions SET model = ?2 WHERE model = ?1",
    // With `=` alone, PostgreSQL may walk all of the index of marks.
    ("UPDATE version_marks SET model = ?2 WHERE (model, number) > (?1, 0) AND "
     "model = ?1"),
    "UPDATE file_hashes SET model = ?2 WHERE model = ?1",
    "UPDATE annotations SET model = ?2 WHERE model = ?1",
    "UPDATE labels SET model = ?2 WHERE model = ?1",
    "UPDATE tags SET model = ?2 WHERE model = ?1",
    "UPDATE pins SET model = ?2 WHERE model = ?1",
    // The new name may have been followed before it had a version.
    ("INSERT INTO following_pins SELECT ?2, tag, set_name, device "
     "FROM following_pins WHERE model = ?1 ON CONFLICT DO NOTHING"),
    "DELETE FROM following_pins WHERE model = ?1",
};

std::vector<SizedSubject> SubjectsOfModel(Transaction& txn,
                                          const std::string& model) {
  std::vector<SizedSubject> subjects;
  for (const char* sql : kSubjectsOfModel) {
    std::ranges::move(txn.All<SizedSubject>(sql, {model}),
                      std::back_inserter(subjects));
  }
  for (const Subject::Kind kind :
       {Subject::Kind::kModel, Subject::Kind::kPins,
        Subject::Kind::kFollowingPins, Subject::Kind::kRenames}) {
    subjects.push_back({{kind, model}});
  }
  return subjects;
}

// Inserting a move also schedules the forgetting of an expiry, under its name.
void RenameMoves(Transaction& txn, const RenameRow& rename) {
  std::vector<MoveRow> moves = txn.All<MoveRow>(
      "DELETE FROM tag_moves WHERE model = ?1 RETURNING *", {rename.model});
  for (MoveRow& move : moves) move.tag.model = rename.new_name;
  InsertMoveRows(txn, moves);
}

}  // namespace

std::string FollowRenames(Transaction& txn, std::string model,
                          uint64_t number) {
  for (int hops = 0; hops < kMaxRenamesFollowed; ++hops) {
    std::optional<std::string> next = txn.Text(
        "SELECT new_name FROM renames WHERE model = ?1 AND last_number >= ?2 "
        "ORDER BY last_number LIMIT 1",
        {model, number});
    if (!next) break;
    model = *std::move(next);
  }
  return model;
}

void SaveRename(Transaction& txn, const RenameRow& rename) {
  txn.Run(
      "INSERT INTO renames VALUES (?1, ?2, ?3) ON CONFLICT (model, "
      "last_number) "
      "DO UPDATE SET new_name = ?3",
      {rename.model, rename.last_number, rename.new_name});
}

void RenameRows(Transaction& txn, const RenameRow& rename,
                int64_t lowest_number) {
  // What the new name has left is the history of versions that are gone.
  NoteChanges(txn, SubjectsOfModel(txn, rename.new_name));
  txn.Run("DELETE FROM tag_moves WHERE model = ?1", {rename.new_name});
  txn.Run("DELETE FROM renames WHERE model = ?1 AND last_number >= ?2",
          {rename.new_name, lowest_number});

  const std::vector<SizedSubject> old_subjects =
      SubjectsOfModel(txn, rename.model);
  for (const char* sql : kMovesOfRows)
    txn.Run(sql, {rename.model, rename.new_name});
  RenameMoves(txn, rename);
  RaiseLastNumbers(txn, {{rename.new_name, rename.last_number}});
  SaveRename(txn, rename);

  // The journal may take these over several segments. With the new name first,
  // a recovery in between finds the model twice, and never finds it missing.
  std::vector<SizedSubject> subjects = old_subjects;
  for (SizedSubject& one : subjects) one.subject.name = rename.new_name;
  for (const SizedSubject& one : old_subjects)
    subjects.push_back({one.subject});
  NoteChanges(txn, subjects);
}

}  // namespace tensorkeep
