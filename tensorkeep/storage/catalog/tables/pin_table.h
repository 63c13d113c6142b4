// The tables `pins` and `following_pins`. A pin names one version. A following
// pin names a tag or a model, and so moves from version to version.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_PIN_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_PIN_TABLE_H_

#include <string_view>
#include <vector>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/v1/memory.pb.h"

namespace tensorkeep {

// Repeating either does nothing.
void InsertPin(Transaction& txn, const Ref& version, const v1::PinInfo& pin);
void InsertFollowingPin(Transaction& txn, const Ref& followed,
                        const v1::PinInfo& pin);

// Those of live versions.
std::vector<v1::PinInfo> LivePins(Transaction& txn);

// Following pins come with no ref and no size.
std::vector<v1::PinInfo> FollowingPins(Transaction& txn);

// These return what they remove: the pins for `device` or its `alias`, or for
// every device if that is empty.
std::vector<v1::PinInfo> RemovePinsOn(Transaction& txn,
                                      const VersionRow& version,
                                      std::string_view device,
                                      std::string_view alias);
std::vector<v1::PinInfo> RemoveFollowingPinsOn(Transaction& txn,
                                               const Ref& followed,
                                               std::string_view device,
                                               std::string_view alias);

void RemovePinsIn(Transaction& txn, std::string_view model, NumberRange range);

void RemovePinsOf(Transaction& txn, std::span<const VersionRow> versions);
// Returns whether there were any.
bool RemoveFollowingPinsOf(Transaction& txn, std::string_view model);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_PIN_TABLE_H_
