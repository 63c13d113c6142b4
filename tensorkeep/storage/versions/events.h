// What has happened to a model since a cursor.

#ifndef TENSORKEEP_STORAGE_VERSIONS_EVENTS_H_
#define TENSORKEEP_STORAGE_VERSIONS_EVENTS_H_

#include "absl/time/time.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/watch.pb.h"

namespace tensorkeep {

// The most commits, and the most moves, in one page. Few, since thousands of
// watchers may each have a page waiting.
inline constexpr int kEventsPerAnswer = 100;

// One page of events. If nothing has changed, its cursor is the request's. A
// cursor holds only what the catalog has given out, so any replica takes it.
//
// `holds_for` is set to how long there will be no other news unless something
// is written: until a time to live runs out, or else for ever.
absl::StatusOr<v1::WatchResponse> EventsSince(
    Store& store, const v1::WatchRequest& request,
    absl::Duration* holds_for = nullptr);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_EVENTS_H_
