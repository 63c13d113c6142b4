// The table `tag_moves`: the history of each tag.
//
// A tag vanishes as soon as its version expires, with no write. That expiry is
// pending until it is recorded as a move: when the version is collected, when
// the tag is set again, or when a watcher of the tag sees it.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_HISTORY_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_HISTORY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

struct MoveRow {
  // Stored in the column `undoable`.
  enum class Kind : uint8_t { kFinal = 0, kUndoable = 1, kExpiry = 2 };

  Ref tag;
  int64_t id = 0;  // Within a model, ids rise in the order of commits.
  uint64_t from = 0;
  uint64_t to = 0;
  Micros time = 0;
  Kind kind = Kind::kFinal;
  std::string author;
  std::string message;

  // From all the columns of the table.
  static MoveRow From(const Row& row);

  v1::TagMove ToProto() const;
};

// Adds `move` to the history, and returns the id that it gets.
int64_t RecordMove(Transaction& txn, const MoveRow& move);

// 0 if no tag of the model has a move on record.
int64_t LastMoveId(Transaction& txn, std::string_view model);

// The moves after the id `after`, oldest first: of the tag, or of all the
// model's tags if `ref` has none.
std::vector<MoveRow> MovesAfter(Transaction& txn, const Ref& ref,
                                uint64_t after, int limit);

// The tag's moves before the id `before`, newest first.
std::vector<MoveRow> MovesBefore(Transaction& txn, const Ref& tag,
                                 int64_t before, int limit);

// The expiry of the tag's version, if it came by `time` and is still pending.
std::optional<MoveRow> PendingExpiry(Transaction& txn, const Ref& tag,
                                     Micros time);

// Records that expiry, if there is one, and removes the tag.
void RecordExpiry(Transaction& txn, const Ref& tag, Micros time);

// Marks the tag's last undoable move as undone, and returns where it came from;
// nullopt if there is none. It passes over the moves that expiry has left with
// neither of their versions, as collection will forget those.
std::optional<uint64_t> TakeUndoableMove(Transaction& txn, const Ref& tag);

// Removes the tags of versions that collection has just removed.
void EndTagsOf(Transaction& txn, std::span<const VersionRow> gone);

// The expiries, of up to `limit`, that were recorded longer than `age` before
// `time`. Only their `tag` and `id` are set.
std::vector<MoveRow> OldExpiries(Transaction& txn, Micros time,
                                 absl::Duration age, int64_t limit);
// Forgets such an expiry, unless it follows another move.
void ForgetExpiry(Transaction& txn, const MoveRow& expiry);

// For moves that the journal has already, with their ids.
void InsertMoveRows(Transaction& txn, std::span<const MoveRow> moves);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_HISTORY_H_
