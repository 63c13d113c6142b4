// The rows of each subject, as the journal records them.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_SUBJECT_ROWS_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_SUBJECT_ROWS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "absl/functional/function_ref.h"
#include "tensorkeep/storage/catalog/tables/change_table.h"

namespace tensorkeep {

// For each subject, its rows, encoded; empty if it has none. It takes one round
// trip.
std::vector<std::string> ReadSubjects(Transaction& txn,
                                      std::span<const Subject> subjects);

// Visits what ReadSubjects gave. Returns false if that is malformed. The
// columns are those of the subject's table, except that:
// - a version has one more, which is 1 if it was restored;
// - a page of a manifest has only its bytes;
// - an inline chunk has its namespace and its bytes.
bool ForEachSavedRow(Subject::Kind kind, std::string_view rows,
                     absl::FunctionRef<void(const Row&)> visit);

// The next subjects in the catalog, in order. Fewer than `limit` means that
// there are no more. Subject() comes before all.
std::vector<SizedSubject> SubjectsAfter(Transaction& txn, Subject last,
                                        size_t limit);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_SUBJECT_ROWS_H_
