// The table `changes`: what has changed and is not yet in the journal.
//
// A change only names its subject. The journal gets that subject's rows as they
// are by then, or learns that there are none.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_CHANGE_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_CHANGE_TABLE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include "tensorkeep/storage/catalog/transaction.h"

namespace tensorkeep {

// A part of the catalog that the journal records as a whole. A plain value.
struct Subject {
  // The values are stored.
  enum class Kind : uint8_t {
    kModel = 1,         // `name` is a model, here and down to kFollowingPins.
    kManifestPage = 2,  // With the version's `number`, and `page`.
    kVersion = 3,       // With `number`.
    kMove = 4,          // With the move's id as `number`.
    kTag = 5,           // With `tag`.
    kPins = 6,
    kFollowingPins = 7,
    kRule = 8,          // `name` is its target.
    kQuota = 9,         // `name` is a namespace.
    kInlineChunk = 10,  // `number` is its id.
    kAnnotations = 11,  // `name` is a model, with the version's `number`.
    kProtection = 12,   // `name` is its target, with `tag`.
    kRenames = 13,      // `name` is the model's old name.
  };

  // From five columns, in the order of the fields.
  static Subject From(const Row& row, int column = 0);

  auto operator<=>(const Subject&) const = default;

  Kind kind = Kind::kModel;
  std::string name;
  std::string tag;
  int64_t number = 0;
  int64_t page = 0;
};

struct SizedSubject {
  static SizedSubject From(const Row& row) {
    return {Subject::From(row), row.Uint(5)};
  }

  Subject subject;
  uint64_t size = 0;  // Of its one long column, if it has any.
};

// Whatever changes a subject's rows calls one of these in the same transaction.
// They also announce the models that change.
void NoteChanges(Transaction& txn, std::span<const SizedSubject> subjects);
void NoteChange(Transaction& txn, const Subject& subject);

struct NotedChange : SizedSubject {
  static NotedChange From(const Row& row) {
    return {SizedSubject::From(row), row.Int(6), row.Int(7)};
  }

  int64_t id = 0;
  Micros time = 0;
};

std::vector<NotedChange> ChangesAfter(Transaction& txn, int64_t id,
                                      int64_t limit);
bool HasChange(Transaction& txn, int64_t id);
// `ids` rise.
void RemoveChanges(Transaction& txn, std::span<const int64_t> ids);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_CHANGE_TABLE_H_
