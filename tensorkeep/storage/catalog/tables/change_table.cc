#include "tensorkeep/storage/catalog/tables/change_table.h"

#include <functional>
#include <tuple>
#include <utility>

namespace tensorkeep {

Subject Subject::From(const Row& row, int column) {
  return {static_cast<Kind>(row.Int(column)), row.Text(column + 1),
          row.Text(column + 2), row.Int(column + 3), row.Int(column + 4)};
}

void NoteChanges(Transaction& txn, std::span<const SizedSubject> subjects) {
  using Kind = Subject::Kind;
  if (subjects.empty()) return;
  const Micros now = txn.now();
  txn.RunForEach(
      "INSERT INTO changes VALUES (next_id(), ?1, ?2, ?3, ?4, ?5, ?6, ?7)",
      subjects, [&](const SizedSubject& sized) {
        const Subject& one = sized.subject;
        return std::tuple(now, static_cast<int>(one.kind),
                          std::string_view{one.name}, std::string_view{one.tag},
                          one.number, one.page, sized.size);
      });
  for (const auto& [one, size] : subjects) {
    if (one.kind >= Kind::kVersion && one.kind <= Kind::kFollowingPins)
      txn.Announce(one.name);
  }
}

void NoteChange(Transaction& txn, const Subject& subject) {
  const SizedSubject sized{subject};
  NoteChanges(txn, {&sized, 1});
}

std::vector<NotedChange> ChangesAfter(Transaction& txn, int64_t id,
                                      int64_t limit) {
  return txn.All<NotedChange>(
      "SELECT kind, name, tag, number, page, size, id, time FROM changes WHERE "
      "id > ?1 ORDER BY id LIMIT ?2",
      {id, limit});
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
