#include "tensorkeep/storage/catalog/tables/change_table.h"

#include <functional>
#include <tuple>
#include <utility>

namespace tensorkeep {

Subject Subject::From(const Row& row) {
  return {static_cast<Kind>(row.Int(0)), row.Text(1), row.Text(2), row.Int(3),
          row.Int(4)};
}

void NoteChanges(Transaction& txn, std::span<const Subject> subjects) {
  using Kind = Subject::Kind;
  if (subjects.empty()) return;
  const Micros now = txn.now();
  txn.RunForEach(
      "INSERT INTO changes VALUES (next_id(), ?1, ?2, ?3, ?4, ?5, ?6)",
      subjects, [&](const Subject& one) {
        return std::tuple(now, static_cast<int>(one.kind),
                          std::string_view{one.name}, std::string_view{one.tag},
                          one.number, one.page);
      });
  for (const Subject& one : subjects) {
    if (one.kind >= Kind::kVersion && one.kind <= Kind::kFollowingPins)
      txn.Announce(one.name);
  }
}

void NoteChange(Transaction& txn, const Subject& subject) {
  NoteChanges(txn, {&subject, 1});
}

std::vector<NotedChange> OldestChanges(Transaction& txn, int64_t limit) {
  return txn.All<NotedChange>(
      "SELECT kind, name, tag, number, page, id, time FROM changes WHERE id > "
      "0 ORDER BY id LIMIT ?1",
      {limit});
}

bool HasChange(Transaction& txn, int64_t id) {
  return txn.Exists("SELECT 1 FROM changes WHERE id = ?1", {id});
}

// Ids are not given out in the order of commits, so a change that was not seen
// may lie in any gap between two that were.
void RemoveChanges(Transaction& txn, std::span<const int64_t> ids) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t id : ids) {
    if (runs.empty() || runs.back().second + 1 != id) runs.emplace_back(id, id);
    runs.back().second = id;
  }
  txn.RunForEach("DELETE FROM changes WHERE id BETWEEN ?1 AND ?2", runs,
                 std::identity());
}

}  // namespace tensorkeep
