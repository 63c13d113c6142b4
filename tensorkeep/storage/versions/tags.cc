#include "tensorkeep/storage/versions/tags.h"

#include <optional>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/tag_history.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/annotations.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/expiry.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/receipts.h"

namespace tensorkeep {
namespace {

absl::StatusOr<Ref> ParseTagRef(const std::string& text) {
  TK_ASSIGN_OR_RETURN(Ref ref, Ref::Parse(text));
  if (ref.tag.empty()) {
    return Error(Reason::kInvalidName, "{} names no tag; write it like {}",
                 Quote(text), Quote(ref.model + ":prod"));
  }
  return ref;
}

// Checks what every request for a move has in common, and returns that move,
// which has yet to say where it goes.
template <typename Request>
absl::StatusOr<MoveRow> BeginMove(Transaction& txn, const Ref& tag,
                                  const Request& request,
                                  const Author& author) {
  TK_RETURN_IF_ERROR(ValidateMessage(request.message()));
  TK_RETURN_IF_ERROR(CheckMover(txn, tag, author));
  const uint64_t actual = TaggedNumber(txn, tag);
  if (!request.has_expected_version() || request.expected_version() == actual) {
    return MoveRow{.tag = tag,
                   .from = actual,
                   .kind = MoveRow::Kind::kUndoable,
                   .author = author.name,
                   .message = request.message()};
  }
  const auto place = [](uint64_t number) {
    return number == 0 ? "absent" : fmt::format("on @{}", number);
  };
  return Error(Reason::kTagConflict, "tag {} is {}, but was expected to be {}",
               Quote(tag.ToString()), place(actual),
               place(request.expected_version()));
}

// With 0, it removes the tag.
v1::TagMove FinishMove(Transaction& txn, MoveRow move, uint64_t to) {
  move.to = to;
  move.time = txn.now();
  if (move.from == 0) RecordExpiry(txn, move.tag, txn.now());
  SaveTag(txn, move.tag, to);
  if (move.from != to) RecordMove(txn, move);
  return move.ToProto();
}

}  // namespace

void TagNewVersion(Transaction& txn, const VersionRow& version,
                   const std::string& tag) {
  const Ref ref{.model = version.model, .tag = tag};
  FinishMove(txn,
             {.tag = ref,
              .from = TaggedNumber(txn, ref),
              .kind = MoveRow::Kind::kUndoable,
              .author = version.author,
              .message = version.message},
             version.number);
}

absl::StatusOr<v1::SetTagResponse> SetTag(Store& store,
                                          const v1::SetTagRequest& request,
                                          const Caller& caller) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  TK_RETURN_IF_ERROR(ValidateTag(request.tag()));
  const Ref tag{.model = ref.model, .tag = request.tag()};
  const Author author = caller.In(NamespaceOf(ref.model));
  return WriteOnce<v1::SetTagResponse>(
      store, NamespaceOf(ref.model), request,
      [&](Transaction& txn, v1::SetTagResponse& out) {
        TK_ASSIGN_OR_RETURN(VersionRow version, FindVersion(txn, ref));
        TK_ASSIGN_OR_RETURN(const MoveRow move,
                            BeginMove(txn, tag, request, author));
        TK_RETURN_IF_ERROR(
            SettleExpiry(txn, version, "tag", request.if_expiring()));
        if (request.if_expiring() == v1::IF_EXPIRING_END_TTL)
          version.expires = kNever;
        TK_RETURN_IF_ERROR(CheckMoveTo(txn, tag, author, version));
        *out.mutable_move() = FinishMove(txn, move, version.number);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::DeleteTagResponse> DeleteTag(
    Store& store, const v1::DeleteTagRequest& request, const Caller& caller) {
  TK_ASSIGN_OR_RETURN(const Ref tag, ParseTagRef(request.ref()));
  return WriteOnce<v1::DeleteTagResponse>(
      store, NamespaceOf(tag.model), request,
      [&](Transaction& txn, v1::DeleteTagResponse& out) {
        TK_ASSIGN_OR_RETURN(
            const MoveRow move,
            BeginMove(txn, tag, request, caller.In(NamespaceOf(tag.model))));
        TK_RETURN_IF_ERROR(FindVersion(txn, tag).status());
        *out.mutable_move() = FinishMove(txn, move, 0);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::UndoTagResponse> UndoTag(Store& store,
                                            const v1::UndoTagRequest& request,
                                            const Caller& caller) {
  TK_ASSIGN_OR_RETURN(const Ref tag, ParseTagRef(request.ref()));
  return WriteOnce<v1::UndoTagResponse>(
      store, NamespaceOf(tag.model), request,
      [&](Transaction& txn, v1::UndoTagResponse& out) {
        const Author author = caller.In(NamespaceOf(tag.model));
        TK_ASSIGN_OR_RETURN(MoveRow move, BeginMove(txn, tag, request, author));
        move.kind = MoveRow::Kind::kFinal;
        const std::optional<uint64_t> from = TakeUndoableMove(txn, tag);
        if (!from) {
          return Error(Reason::kTagNotFound, "tag {} has no move to undo",
                       Quote(tag.ToString()));
        }
        const Ref back{.model = tag.model, .number = *from};
        if (back.number != 0) {
          TK_ASSIGN_OR_RETURN(const VersionRow version,
                              About("cannot move back tag", tag.ToString(),
                                    FindVersion(txn, back)));
          TK_RETURN_IF_ERROR(CheckMoveTo(txn, tag, author, version));
        }
        *out.mutable_move() = FinishMove(txn, move, back.number);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::ListTagsResponse> ListTags(
    Store& store, const v1::ListTagsRequest& request) {
  TK_ASSIGN_OR_RETURN(const std::string model, ParseModel(request.model()));
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query([&](Transaction& txn) {
    v1::ListTagsResponse out;
    for (const TagRow& row :
         TagsAfter(txn, model, request.page_token(), limit)) {
      v1::Tag& tag = *out.add_tags();
      tag.set_name(row.name);
      tag.set_version(row.number);
    }
    out.set_next_page_token(
        EndPage(*out.mutable_tags(), limit,
                [](const v1::Tag& tag) { return tag.name(); }));
    return out;
  });
}

absl::StatusOr<v1::ListTagMovesResponse> ListTagMoves(
    Store& store, const v1::ListTagMovesRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref tag, ParseTagRef(request.ref()));
  TK_ASSIGN_OR_RETURN(const int64_t below,
                      DescendingToken(request.page_token()));
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query([&](Transaction& txn) {
    std::vector<MoveRow> moves = MovesBefore(txn, tag, below, limit);
    std::optional<MoveRow> expiry;
    if (request.page_token().empty())
      expiry = PendingExpiry(txn, tag, txn.now());
    if (expiry) {
      // A page that ends with it goes on with the newest recorded move.
      if (!moves.empty()) expiry->id = moves.front().id + 1;
      moves.insert(moves.begin(), *std::move(expiry));
      if (std::ssize(moves) > limit) moves.pop_back();
    }
    v1::ListTagMovesResponse out;
    for (const MoveRow& move : moves) *out.add_moves() = move.ToProto();
    out.set_next_page_token(
        EndPage(*out.mutable_moves(), limit,
                [&](const v1::TagMove&) { return moves[limit - 2].id; }));
    return out;
  });
}

}  // namespace tensorkeep
