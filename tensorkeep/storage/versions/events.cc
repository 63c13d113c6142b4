#include "tensorkeep/storage/versions/events.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/tag_history.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

// How soon to look again at an expiry that could not be recorded.
constexpr absl::Duration kExpiryRetryPause = absl::Seconds(1);

// A model's numbers, and the ids of its moves, rise in the order of commits.
struct EventCursor {
  static absl::StatusOr<EventCursor> Parse(const std::string& text) {
    std::vector<uint64_t> values;
    for (const std::string_view part : Split(text, '.')) {
      const std::optional<uint64_t> value = ParseUint(part);
      values.push_back(value.value_or(kNever));
    }
    if (values.size() != 3 || std::ranges::max(values) >= kNever) {
      return Error(Reason::kInvalidRequest,
                   "{} is not a cursor that Watch gave", Quote(text));
    }
    return EventCursor{values[0], values[1], values[2]};
  }

  static EventCursor AtTheEnd(Transaction& txn, const std::string& model) {
    return {static_cast<uint64_t>(LastNumberOf(txn, model).value_or(0)),
            static_cast<uint64_t>(LastMoveId(txn, model))};
  }

  std::string ToString() const {
    return fmt::format("{}.{}.{}", number, move, current);
  }

  uint64_t number = 0;
  uint64_t move = 0;
  uint64_t current = 0;
};

// Returns whether there may be more.
bool AddCommits(Transaction& txn, const Ref& ref, EventCursor& cursor,
                v1::WatchResponse& out) {
  const std::vector<VersionRow> versions =
      VersionsAbove(txn, ref.model, cursor.number, kEventsPerAnswer);
  for (const VersionRow& version : versions) {
    *out.add_events()->mutable_commit() = version.ToProto();
    cursor.number = version.number;
  }
  return versions.size() == kEventsPerAnswer;
}

void AddMoves(Transaction& txn, const Ref& ref, EventCursor& cursor,
              v1::WatchResponse& out) {
  for (const MoveRow& move :
       MovesAfter(txn, ref, cursor.move, kEventsPerAnswer)) {
    cursor.move = move.id;
    *out.add_events()->mutable_move() = move.ToProto();
  }
}

absl::StatusOr<v1::WatchResponse> ReadEvents(
    Transaction& txn, const Ref& ref, const std::optional<EventCursor>& given,
    absl::Duration& holds_for) {
  const EventCursor end = EventCursor::AtTheEnd(txn, ref.model);
  EventCursor cursor = given.value_or(end);
  if (cursor.number > end.number) {
    return Error(Reason::kInvalidRequest,
                 "cursor {} is past the last version of {}, as after a "
                 "restore; watch again without it",
                 cursor.ToString(), Quote(ref.model));
  }
  v1::WatchResponse out;
  if (!ref.tag.empty() || !AddCommits(txn, ref, cursor, out)) {
    AddMoves(txn, ref, cursor, out);
  }
  const absl::StatusOr<VersionRow> current = FindVersion(txn, ref);
  if (current.ok()) *out.mutable_current() = current->ToProto();
  holds_for = current.ok() ? TimeLeft(txn, *current) : absl::InfiniteDuration();
  cursor.current = out.current().number();
  out.set_cursor(cursor.ToString());
  return out;
}

// How long until the horizon passes the expiry of the tag's version. Infinite
// unless that version has expired, and no move says so yet.
absl::Duration UntilExpiryIsDue(Transaction& txn, Store& store,
                                const Ref& tag) {
  const std::optional<MoveRow> expiry = PendingExpiry(txn, tag, txn.now());
  return expiry ? absl::Microseconds(expiry->time - store.horizon().At(txn))
                : absl::InfiniteDuration();
}

}  // namespace

absl::StatusOr<v1::WatchResponse> EventsSince(Store& store,
                                              const v1::WatchRequest& request,
                                              absl::Duration* holds_for) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  if (ref.names_a_version()) {
    return Error(Reason::kInvalidName,
                 "{} never changes; watch a model or a tag, such as {}",
                 Quote(request.ref()), Quote(ref.model + ":prod"));
  }
  std::optional<EventCursor> given;
  if (!request.cursor().empty()) {
    TK_ASSIGN_OR_RETURN(given, EventCursor::Parse(request.cursor()));
  }
  absl::Duration unwanted;
  absl::Duration& quiet = holds_for != nullptr ? *holds_for : unwanted;
  bool expired = false;
  absl::StatusOr<v1::WatchResponse> events =
      store.catalog().Query([&](Transaction& txn) {
        expired = false;
        absl::StatusOr<v1::WatchResponse> read =
            ReadEvents(txn, ref, given, quiet);
        if (read.ok() && !read->has_current() && !ref.tag.empty()) {
          const absl::Duration due = UntilExpiryIsDue(txn, store, ref);
          expired = due <= absl::ZeroDuration();
          quiet = std::max(due, kExpiryRetryPause);
        }
        return read;
      });
  if (!expired) return events;
  // A cursor can pass only a move that is recorded. If that fails now, the
  // event comes with a later answer.
  absl::StatusOr<v1::WatchResponse> with_expiry = store.catalog().Update(
      Lock::Of(NamespaceOf(ref.model)), [&](Transaction& txn) {
        RecordExpiry(txn, ref, store.horizon().At(txn));
        return ReadEvents(txn, ref, given, unwanted);
      });
  return with_expiry.ok() ? with_expiry : events;
}

}  // namespace tensorkeep
