// The table `journal`, whose one row says how far the journal has come.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_JOURNAL_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_JOURNAL_TABLE_H_

#include <cstdint>
#include "tensorkeep/storage/catalog/tables/change_table.h"

namespace tensorkeep {

struct JournalRow {
  static JournalRow From(const Row& row) {
    return {row.Uint(1), row.Uint(2),           row.Uint(3),
            row.Uint(4), row.Uint(5),           row.Int(6),
            row.Uint(7), Subject::From(row, 8), row.Int(13) != 0};
  }

  // Whether the segments cover the whole store.
  bool complete() const { return oldest != 0; }
  bool rewriting() const { return rewrite_start != 0; }

  // These two name the newest segment; 0 if there is none.
  uint64_t sequence = 0;
  uint64_t token = 0;
  // The first segment that a recovery needs.
  uint64_t oldest = 0;

  // What the last rewrite wrote, and what has been written since it began.
  uint64_t base_size = 0;
  uint64_t added_size = 0;
  // Since when it has had something that was purged; 0 if it has not.
  Micros stale_since = 0;

  // The first segment of a rewrite under way, and the last subject it wrote.
  uint64_t rewrite_start = 0;
  Subject rewrite_cursor;

  bool closed = false;  // As the newest segment says.
};

inline Pending<std::optional<JournalRow>> AskForJournalRow(Transaction& txn) {
  return txn.Ask<JournalRow>("SELECT * FROM journal WHERE id = 1");
}

inline JournalRow ReadJournalRow(Transaction& txn) {
  return AskForJournalRow(txn)->value_or(JournalRow());
}

// Does nothing, and returns false, if another server has changed it since `old`
// was read.
inline bool SaveJournalRow(Transaction& txn, const JournalRow& old,
                           const JournalRow& row) {
  const Subject& cursor = row.rewrite_cursor;
  return txn.Change(
             "UPDATE journal SET sequence = ?4, token = ?5, oldest = ?6, "
             "base_size = ?7, added_size = ?8, stale_since = ?9, rewrite_start "
             "= ?10, "
             "rewrite_kind = ?11, rewrite_name = ?12, rewrite_tag = ?13, "
             "rewrite_number = ?14, rewrite_page = ?15, closed = ?16 "
             "WHERE id = 1 AND sequence = ?1 AND token = ?2 AND oldest = ?3",
             {old.sequence, old.token, old.oldest, row.sequence, row.token,
              row.oldest, row.base_size, row.added_size, row.stale_since,
              row.rewrite_start, static_cast<int>(cursor.kind), cursor.name,
              cursor.tag, cursor.number, cursor.page, row.closed}) == 1;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_JOURNAL_TABLE_H_
