#include "tensorkeep/storage/tags.h"

#include <vector>

#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/paging.h"
#include "tensorkeep/storage/receipts.h"
#include "tensorkeep/storage/version_table.h"
#include "tensorkeep/tensor/error.h"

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

uint64_t TaggedNumber(Transaction& txn, const Ref& tag) {
  return txn
      .Int(
          "SELECT number FROM tags JOIN versions USING (model, number) "
          "WHERE model = ?1 AND name = ?2 AND deleted = 0 AND ends > ?3",
          {tag.model, tag.tag, txn.now()})
      .value_or(0);
}

template <typename Request>
absl::Status CheckExpected(Transaction& txn, const Ref& tag,
                           const Request& request) {
  const uint64_t actual = TaggedNumber(txn, tag);
  if (!request.has_expected_version() || request.expected_version() == actual) {
    return absl::OkStatus();
  }
  const auto place = [](uint64_t number) {
    return number == 0 ? "absent" : fmt::format("on @{}", number);
  };
  return Error(Reason::kTagConflict, "tag {} is {}, but was expected to be {}",
               Quote(tag.ToString()), place(actual),
               place(request.expected_version()));
}

v1::TagMove Move(Transaction& txn, const Ref& tag, uint64_t to, bool undoable) {
  const uint64_t from = TaggedNumber(txn, tag);
  txn.Run("DELETE FROM tags WHERE model = ?1 AND name = ?2",
          {tag.model, tag.tag});
  if (to != 0) {
    txn.Run("INSERT INTO tags VALUES (?1, ?2, ?3)", {tag.model, tag.tag, to});
  }
  if (from != to) {
    // Moves of one model conflict on its row, so their ids rise in the order of
    // their commits, and a watcher misses none.
    txn.Run("UPDATE models SET last_number = last_number WHERE name = ?1",
            {tag.model});
    txn.Run("INSERT INTO tag_moves VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            {tag.model, tag.tag, txn.NextId(), from, to, txn.now(), undoable});
  }
  return MakeMove(tag, from, to, txn.now());
}

}  // namespace

v1::TagMove MakeMove(const Ref& tag, uint64_t from, uint64_t to, Micros time) {
  v1::TagMove move;
  move.set_model(tag.model);
  move.set_tag(tag.tag);
  move.set_from_version(from);
  move.set_to_version(to);
  ToProto(absl::FromUnixMicros(time), move.mutable_time());
  return move;
}

v1::TagMove MoveTag(Transaction& txn, const std::string& model,
                    const std::string& tag, uint64_t to) {
  return Move(txn, {.model = model, .tag = tag}, to, /*undoable=*/true);
}

absl::StatusOr<v1::SetTagResponse> SetTag(Store& store,
                                          const v1::SetTagRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  TK_RETURN_IF_ERROR(ValidateTag(request.tag()));
  return WriteOnce<v1::SetTagResponse>(
      store, NamespaceOf(ref.model), request,
      [&](Transaction& txn, v1::SetTagResponse& out) {
        TK_ASSIGN_OR_RETURN(const VersionRow version, FindVersion(txn, ref));
        TK_RETURN_IF_ERROR(CheckExpected(
            txn, {.model = ref.model, .tag = request.tag()}, request));
        *out.mutable_move() =
            MoveTag(txn, ref.model, request.tag(), version.number);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::DeleteTagResponse> DeleteTag(
    Store& store, const v1::DeleteTagRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref tag, ParseTagRef(request.ref()));
  return WriteOnce<v1::DeleteTagResponse>(
      store, NamespaceOf(tag.model), request,
      [&](Transaction& txn, v1::DeleteTagResponse& out) {
        TK_RETURN_IF_ERROR(CheckExpected(txn, tag, request));
        TK_RETURN_IF_ERROR(FindVersion(txn, tag).status());
        *out.mutable_move() = MoveTag(txn, tag.model, tag.tag, 0);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::UndoTagResponse> UndoTag(Store& store,
                                            const v1::UndoTagRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref tag, ParseTagRef(request.ref()));
  return WriteOnce<v1::UndoTagResponse>(
      store, NamespaceOf(tag.model), request,
      [&](Transaction& txn, v1::UndoTagResponse& out) {
        TK_RETURN_IF_ERROR(CheckExpected(txn, tag, request));
        const std::optional<int64_t> from = txn.Int(
            "UPDATE tag_moves SET undoable = 0 WHERE model = ?1 AND name = ?2 "
            "AND id = ("
            "SELECT id FROM tag_moves WHERE model = ?1 AND name = ?2 AND "
            "undoable = 1 ORDER BY id DESC LIMIT 1) "
            "RETURNING from_number",
            {tag.model, tag.tag});
        if (!from) {
          return Error(Reason::kTagNotFound, "tag {} has no move to undo",
                       Quote(tag.ToString()));
        }
        const Ref back{.model = tag.model,
                       .number = static_cast<uint64_t>(*from)};
        if (back.number != 0) {
          TK_RETURN_IF_ERROR(About("cannot move back tag", tag.ToString(),
                                   FindVersion(txn, back).status()));
        }
        *out.mutable_move() = Move(txn, tag, back.number, /*undoable=*/false);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::ListTagsResponse> ListTags(
    Store& store, const v1::ListTagsRequest& request) {
  TK_ASSIGN_OR_RETURN(const std::string model, ParseModel(request.model()));
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query<v1::ListTagsResponse>([&](Transaction& txn) {
    v1::ListTagsResponse out;
    txn.Each(
        "SELECT name, number FROM tags JOIN versions USING (model, number) "
        "WHERE model = ?1 AND name > ?2 AND deleted = 0 AND ends > ?3 ORDER BY "
        "name LIMIT ?4",
        {model, request.page_token(), txn.now(), limit}, [&](const Row& row) {
          v1::Tag& tag = *out.add_tags();
          tag.set_name(row.Text(0));
          tag.set_version(row.Uint(1));
        });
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
  return store.catalog().Query<v1::ListTagMovesResponse>([&](Transaction& txn) {
    v1::ListTagMovesResponse out;
    std::vector<int64_t> ids;
    txn.Each(
        "SELECT id, from_number, to_number, time FROM tag_moves "
        "WHERE model = ?1 AND name = ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4",
        {tag.model, tag.tag, below, limit}, [&](const Row& row) {
          ids.push_back(row.Int(0));
          *out.add_moves() =
              MakeMove(tag, row.Uint(1), row.Uint(2), row.Int(3));
        });
    out.set_next_page_token(
        EndPage(*out.mutable_moves(), limit,
                [&](const v1::TagMove&) { return ids[limit - 2]; }));
    return out;
  });
}

}  // namespace tensorkeep
