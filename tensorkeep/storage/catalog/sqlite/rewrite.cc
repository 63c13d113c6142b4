#include "tensorkeep/storage/catalog/sqlite/rewrite.h"

#include <algorithm>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

// Copies the rows of one table.
class TableCopier {
 public:
  TableCopier(SqliteConnection& from, SqliteConnection& to,
              const std::string& table)
      : from_(from),
        to_(to),
        types_(from.All<std::string>(
            "SELECT type FROM pragma_table_info(?1) ORDER BY cid", {table})),
        insert_(to.Keep(fmt::format(
            "INSERT INTO \"{}\" VALUES ({})", table,
            Join(std::vector<std::string>(types_.size(), "?"), ", ")))) {}

  // `select` gives all the columns. Returns the error of reading them.
  absl::Status Copy(const char* select, SqlArgs args = {}) {
    std::vector<SqlValue> values;
    from_.Each(select, args, [&](const Row& row) {
      values.clear();
      for (int column = 0; column < std::ssize(types_); ++column) {
        if (types_[column] == "INTEGER") {
          values.emplace_back(row.Int(column));
        } else if (types_[column] == "TEXT") {
          values.emplace_back(row.View(column));
        } else {
          values.emplace_back(Binary{row.View(column)});
        }
      }
      to_.Run(insert_, values);
    });
    return from_.TakeError();
  }

 private:
  SqliteConnection& from_;
  SqliteConnection& to_;
  const std::vector<std::string> types_;
  const char* const insert_;
};

// A table of contents, whose rows can be read by the ids of their owners.
struct ContentTable {
  const char* name;
  const char* list_owners;
  const char* select_by_owner;
  const char* mark_lost;  // Optional.
};

constexpr ContentTable kContentTables[] = {
    {"manifest_pages", "SELECT DISTINCT id FROM versions",
     "SELECT * FROM manifest_pages WHERE version = ?1", nullptr},
    {"inline_chunks", "SELECT id FROM chunks WHERE pack = 0",
     "SELECT * FROM inline_chunks WHERE chunk = ?1",
     "UPDATE chunks SET damaged = 1 WHERE id = ?1"},
};

// Starts the table again, and returns how many owners' rows were unreadable.
absl::StatusOr<int64_t> CopyWhatIsReadable(const ContentTable& table,
                                           TableCopier& copier,
                                           SqliteConnection& to) {
  to.Script(fmt::format("DELETE FROM {}", table.name));
  int64_t lost = 0;
  for (const int64_t owner : to.Ints(table.list_owners)) {
    absl::Status copied = copier.Copy(table.select_by_owner, {owner});
    if (copied.ok()) continue;
    if (ReasonOf(copied) != Reason::kDamagedData) return copied;
    ++lost;
    if (table.mark_lost != nullptr) to.Run(table.mark_lost, {owner});
  }
  return lost;
}

}  // namespace

absl::StatusOr<int64_t> RewriteCatalog(SqliteConnection& from,
                                       SqliteConnection& to) {
  // In the order of their making, so a table comes after those of its owners.
  // Indexes come before the rows, since sorting for one would take memory.
  for (const std::string& sql : from.All<std::string>(
           "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL "
           "AND name NOT GLOB 'sqlite_*' ORDER BY rowid")) {
    to.Script(sql);
  }
  const std::vector<std::string> tables = from.All<std::string>(
      "SELECT name FROM sqlite_schema WHERE type = 'table' "
      "AND name NOT GLOB 'sqlite_*' ORDER BY rowid");
  TK_RETURN_IF_ERROR(from.TakeError());
  int64_t lost = 0;
  for (const std::string& table : tables) {
    TableCopier copier(from, to, table);
    absl::Status copied =
        copier.Copy(from.Keep(fmt::format("SELECT * FROM \"{}\"", table)));
    if (!copied.ok()) {
      const auto* const contents = std::ranges::find_if(
          kContentTables, [&](const auto& one) { return one.name == table; });
      if (contents == std::end(kContentTables) ||
          ReasonOf(copied) != Reason::kDamagedData) {
        return copied;
      }
      TK_ASSIGN_OR_RETURN(const int64_t count,
                          CopyWhatIsReadable(*contents, copier, to));
      lost += count;
    }
    TK_RETURN_IF_ERROR(to.TakeError());
  }
  return lost;
}

}  // namespace tensorkeep
