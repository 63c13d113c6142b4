#include "tensorkeep/storage/catalog/tables/subject_rows.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>
#include "tensorkeep/base/record.h"

namespace tensorkeep {
namespace {

// Both queries take the name, tag, number and page of a subject.
struct SubjectQueries {
  // Part of the stored format: 'i' for each number, and 't' for text or bytes.
  std::string_view columns;
  const char* rows;
  const char* next;  // At most ?5, as SizedSubject reads them.
};

// In the order of Subject::Kind.
constexpr std::array<SubjectQueries, 13> kSubjectQueries = {{
    {"ti", "SELECT * FROM models WHERE name = ?1",
     "SELECT 1, name, '', 0, 0, 0 FROM models WHERE name > ?1 ORDER BY name "
     "LIMIT ?5"},
    {"t",
     "SELECT bytes FROM manifest_pages WHERE page = ?4 AND version = (SELECT "
     "id FROM versions WHERE model = ?1 AND number = ?3)",
     "SELECT 2, model, '', number, page, length(bytes) FROM versions LEFT JOIN "
     "manifest_pages ON version = id "
     "WHERE (model, number) >= (?1, ?3) AND (model, number, coalesce(page, 0)) "
     "> (?1, ?3, ?4) ORDER BY model, number, page LIMIT ?5"},
    {"tiitiiiiiiitti",
     "SELECT *, (SELECT count(*) FROM version_marks WHERE model = ?1 AND "
     "number = ?3 AND mark = 'restored') FROM versions WHERE model = ?1 AND "
     "number = ?3",
     "SELECT 3, model, '', number, 0, length(message) FROM versions WHERE "
     "(model, number) > "
     "(?1, ?3) ORDER BY model, number LIMIT ?5"},
    {"ttiiiiitt", "SELECT * FROM tag_moves WHERE model = ?1 AND id = ?3",
     "SELECT 4, model, '', id, 0, length(message) FROM tag_moves WHERE (model, "
     "id) > (?1, "
     "?3) ORDER BY model, id LIMIT ?5"},
    {"tti", "SELECT * FROM tags WHERE model = ?1 AND name = ?2",
     "SELECT 5, model, name, 0, 0, 0 FROM tags WHERE (model, name) > (?1, ?2) "
     "ORDER BY model, name LIMIT ?5"},
    {"titti", "SELECT * FROM pins WHERE model = ?1",
     "SELECT 6, model, '', 0, 0, 0 FROM pins WHERE model > ?1 GROUP BY model "
     "ORDER BY model LIMIT ?5"},
    {"tttt", "SELECT * FROM following_pins WHERE model = ?1",
     "SELECT 7, model, '', 0, 0, 0 FROM following_pins WHERE model > ?1 GROUP "
     "BY model ORDER BY model LIMIT ?5"},
    {"tii", "SELECT * FROM retentions WHERE target = ?1",
     "SELECT 8, target, '', 0, 0, 0 FROM retentions WHERE target > ?1 ORDER BY "
     "target LIMIT ?5"},
    {"ti", "SELECT * FROM quotas WHERE namespace = ?1",
     "SELECT 9, namespace, '', 0, 0, 0 FROM quotas WHERE namespace > ?1 ORDER "
     "BY namespace LIMIT ?5"},
    {"tt",
     "SELECT (SELECT namespace FROM chunks WHERE id = ?3), bytes FROM "
     "inline_chunks WHERE chunk = ?3",
     "SELECT 10, '', '', chunk, 0, length(bytes) FROM inline_chunks WHERE "
     "chunk > ?3 ORDER BY chunk LIMIT ?5"},
    {"tit", "SELECT * FROM annotations WHERE model = ?1 AND number = ?3",
     "SELECT 11, model, '', number, 0, length(bytes) FROM annotations "
     "WHERE (model, number) > (?1, ?3) ORDER BY model, number LIMIT ?5"},
    {"ttti", "SELECT * FROM protections WHERE target = ?1 AND tag = ?2",
     "SELECT 12, target, tag, 0, 0, length(movers) FROM protections "
     "WHERE (target, tag) > (?1, ?2) ORDER BY target, tag LIMIT ?5"},
    {"tit", "SELECT * FROM renames WHERE model = ?1",
     "SELECT 13, model, '', 0, 0, 0 FROM renames WHERE model > ?1 "
     "GROUP BY model ORDER BY model LIMIT ?5"},
}};

// Null for a kind that this format does not have.
const SubjectQueries* QueriesOf(Subject::Kind kind) {
  const size_t index = static_cast<size_t>(kind) - 1;
  return index < kSubjectQueries.size() ? &kSubjectQueries[index] : nullptr;
}

class SavedRow final : public Row {
 public:
  SavedRow(std::string_view columns, RecordReader& in) {
    for (const char type : columns) {
      values_.push_back(type == 'i' ? Value{.number = in.Int()}
                                    : Value{.text = in.Text()});
    }
  }

  int64_t Int(int column) const override { return values_[column].number; }
  std::string_view View(int column) const override {
    return values_[column].text;
  }

 private:
  struct Value {
    int64_t number = 0;
    std::string_view text;
  };
  std::vector<Value> values_;
};

void SaveRow(std::string_view columns, const Row& row, RecordWriter& out) {
  for (int column = 0; column < std::ssize(columns); ++column) {
    columns[column] == 'i' ? out.Int(row.Int(column))
                           : out.Text(row.View(column));
  }
}

}  // namespace

std::vector<std::string> ReadSubjects(Transaction& txn,
                                      std::span<const Subject> subjects) {
  std::vector<RecordWriter> out(subjects.size());
  for (size_t first = 0; first < subjects.size();) {
    const Subject::Kind kind = subjects[first].kind;
    size_t end = first;
    while (end < subjects.size() && subjects[end].kind == kind) ++end;
    if (const SubjectQueries* queries = QueriesOf(kind)) {
      txn.RunForEach(queries->rows, subjects.subspan(first, end - first),
                     [](const Subject& one) {
                       return std::tie(one.name, one.tag, one.number, one.page);
                     },
                     {[&out, queries, first](size_t run, const Row& row) {
                       SaveRow(queries->columns, row, out[first + run]);
                     }});
    }
    first = end;
  }
  txn.Wait();
  std::vector<std::string> rows;
  rows.reserve(out.size());
  for (RecordWriter& one : out) rows.push_back(std::move(one).Take());
  return rows;
}

bool ForEachSavedRow(Subject::Kind kind, std::string_view rows,
                     absl::FunctionRef<void(const Row&)> visit) {
  const SubjectQueries* const queries = QueriesOf(kind);
  if (queries == nullptr) return false;
  for (RecordReader in(rows); !in.done();) {
    const SavedRow row(queries->columns, in);
    if (!in.ok()) return false;
    visit(row);
  }
  return true;
}

std::vector<SizedSubject> SubjectsAfter(Transaction& txn, Subject last,
                                        size_t limit) {
  std::vector<SizedSubject> subjects;
  for (const SubjectQueries* queries = QueriesOf(last.kind);
       queries != nullptr && subjects.size() < limit;
       queries = QueriesOf(last.kind)) {
    std::ranges::move(txn.All<SizedSubject>(
                          queries->next, {last.name, last.tag, last.number,
                                          last.page, limit - subjects.size()}),
                      std::back_inserter(subjects));
    last = {static_cast<Subject::Kind>(static_cast<int>(last.kind) + 1)};
  }
  return subjects;
}

}  // namespace tensorkeep
