#include "tensorkeep/storage/versions/search.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/catalog/tables/rename_table.h"
#include "tensorkeep/storage/catalog/tables/search_indexes.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/lineage.h"

namespace tensorkeep {
namespace {

using IndexKind = SearchIndex::Kind;

constexpr int kMaxSearchedPairs = 32;
constexpr int kKeysPerSearchStep = 256;
constexpr int kMaxKeysPerSearch = 8192;
constexpr size_t kMaxFoundBytes = 2 * kMiB;

// Where a search goes on: in which of its indexes, and after which key.
struct SearchCursor {
  static absl::StatusOr<SearchCursor> Parse(const std::string& token,
                                            size_t index_count) {
    const std::vector<std::string_view> fields = Split(token, ':');
    if (fields.size() != 4) return BadPageToken(token);
    const auto index = ParseUint(fields[0]);
    const auto created = ParseUint(fields[1]);
    const auto number = ParseUint(fields[2]);
    if (!index || !created || !number || *index >= index_count ||
        !ParseModel(fields[3]).ok()) {
      return BadPageToken(token);
    }
    return SearchCursor{
        *index,
        {std::string(fields[3]), *number, static_cast<Micros>(*created)}};
  }

  std::string ToString() const {
    return fmt::format("{}:{}:{}:{}", index, last.created, last.number,
                       last.model);
  }

  size_t index = 0;
  SearchKey last;
};

// One page, within one transaction.
class VersionSearch {
 public:
  VersionSearch(Transaction& txn, const v1::FindVersionsRequest& request,
                const Scope& scope)
      : txn_(txn),
        request_(request),
        ranges_(scope.Ranges(request.prefix(), "")) {}

  absl::StatusOr<v1::FindVersionsResponse> Run() {
    TK_RETURN_IF_ERROR(ListIndexes());
    if (ranges_.empty()) return out_;
    SearchCursor cursor;
    if (request_.page_token().empty()) {
      cursor.index = SmallestIndex();
    } else {
      TK_ASSIGN_OR_RETURN(
          cursor, SearchCursor::Parse(request_.page_token(), indexes_.size()));
    }
    for (const Scope::Range& range : ranges_) {
      if (cursor.last.model >= range.second) continue;
      if (cursor.last.model < range.first)
        cursor.last = indexes_[cursor.index].StartOf(range);
      if (!Walk(range, cursor)) {
        out_.set_next_page_token(cursor.ToString());
        break;
      }
    }
    return std::move(out_);
  }

 private:
  void AddLabel(const Digest& label) {
    SearchIndex& index = indexes_.emplace_back();
    index.kind = IndexKind::kLabel;
    index.value = label.bytes();
  }

  // In the same order for every page, since a cursor names one by its place.
  absl::Status ListIndexes() {
    for (const Digest& label : LabelsOf(Metadata(request_.metadata().begin(),
                                                 request_.metadata().end()))) {
      AddLabel(label);
    }
    for (const Digest& label : LabelsOf(Annotations{
             .notes = {request_.notes().begin(), request_.notes().end()}})) {
      AddLabel(label);
    }
    if (!request_.parent().empty()) TK_RETURN_IF_ERROR(AddParent());
    if (!request_.tag().empty())
      indexes_.push_back({IndexKind::kTag, request_.tag()});
    if (!request_.author().empty())
      indexes_.push_back({IndexKind::kAuthor, request_.author()});
    const auto micros = [](const google::protobuf::Timestamp& time) {
      return std::max<Micros>(0, absl::ToUnixMicros(FromProto(time)));
    };
    if (request_.has_since()) times_.since = micros(request_.since());
    if (request_.has_before()) times_.before = micros(request_.before());
    if (request_.has_since() || request_.has_before())
      indexes_.push_back(times_);
    indexes_.push_back({IndexKind::kName});
    return absl::OkStatus();
  }

  absl::Status AddParent() {
    const std::string& text = request_.parent();
    if (IsParentUrl(text)) {
      AddLabel(Label::OfParentName(text));
      return absl::OkStatus();
    }
    TK_ASSIGN_OR_RETURN(Ref ref, Ref::Parse(text));
    if (ref.number != 0) {
      const std::string now = FollowRenames(txn_, ref.model, ref.number);
      if (FindUnended(txn_, now, ref.number)) ref.model = now;
    }
    absl::StatusOr<VersionRow> found = FindToRead(txn_, ref);
    if (!found.ok() && ref.names_a_version()) {
      if (auto deleted = FindVersion(txn_, ref, VersionState::kDeleted);
          deleted.ok())
        found = std::move(deleted);
    }
    if (found.ok()) {
      AddLabel(Label::OfParent(found->digest, found->created));
      parent_ = *std::move(found);
    } else if (ref.number != 0 &&
               std::cmp_less_equal(ref.number,
                                   LastNumberOf(txn_, ref.model).value_or(0))) {
      AddLabel(
          Label::OfParentName(fmt::format("{}@{}", ref.model, ref.number)));
    } else {
      return About("parent", text, found.status());
    }
    return absl::OkStatus();
  }

  // Reads more and more of each, so that the choice costs about as much as
  // walking the smallest does.
  size_t SmallestIndex() {
    const Scope::Range hull = {ranges_.front().first, ranges_.back().second};
    const Scope::Range everything = Scope::All().Ranges("", "").front();
    // No other index is larger than that of all names.
    const size_t count = indexes_.size() - (hull == everything ? 1 : 0);
    for (int limit = 16; count > 1 && limit <= kMaxKeysPerSearch; limit *= 8) {
      for (size_t i = 0; i < count; ++i) {
        const SearchIndex& index = indexes_[i];
        // The index of times passes over other models, which takes time too.
        const Scope::Range& range =
            index.kind == IndexKind::kTime ? everything : hull;
        if (std::ssize(index.KeysAfter(txn_, range, index.StartOf(range),
                                       limit)) < limit)
          return i;
      }
    }
    return 0;
  }

  // Returns whether it reached the end of the range.
  bool Walk(const Scope::Range& range, SearchCursor& cursor) {
    const int page_size = PageLimit(request_.page_size()) - 1;
    // Often every key passes, and then one more than a page is enough.
    for (int step = std::min(page_size + 1, kKeysPerSearchStep);;
         step = kKeysPerSearchStep) {
      const std::vector<SearchKey> keys =
          indexes_[cursor.index].KeysAfter(txn_, range, cursor.last, step);
      const std::vector<VersionRow> versions = Passing(keys, cursor.index);
      const auto tags = TagsOf(txn_, versions);
      for (size_t i = 0; i < versions.size(); ++i) {
        v1::TaggedVersion& found = *out_.add_versions();
        *found.mutable_version() = versions[i].ToProto();
        found.mutable_tags()->Add(tags[i].begin(), tags[i].end());
        bytes_ += found.ByteSizeLong();
        cursor.last = {versions[i].model, versions[i].number,
                       versions[i].created};
        if (out_.versions_size() == page_size || bytes_ > kMaxFoundBytes)
          return false;
      }
      if (std::ssize(keys) < step) return true;
      cursor.last = keys.back();
      if (walked_ += step; walked_ >= kMaxKeysPerSearch) return false;
    }
  }

  // `keys` come from the index `walked`.
  std::vector<VersionRow> Passing(const std::vector<SearchKey>& keys,
                                  size_t walked) {
    std::vector<VersionRow> versions = LiveVersionsAt(txn_, keys);
    std::erase_if(versions, [&](const VersionRow& version) {
      return version.created < times_.since ||
             version.created >= times_.before ||
             (!request_.author().empty() &&
              version.author != request_.author());
    });
    for (size_t i = 0; i < indexes_.size(); ++i) {
      const IndexKind kind = indexes_[i].kind;
      if (i != walked && (kind == IndexKind::kLabel || kind == IndexKind::kTag))
        KeepThoseIn(txn_, indexes_[i], versions);
    }
    if (parent_) KeepChildrenOf(*parent_, versions);
    return versions;
  }

  // One batch of puts can give two models versions with the same label.
  void KeepChildrenOf(const VersionRow& parent,
                      std::vector<VersionRow>& versions) {
    std::erase_if(versions, [&](const VersionRow& version) {
      return std::ranges::none_of(
          AnnotationsOf(txn_, version.model, version.number).parents,
          [&](const ParentRecord& record) {
            return IsRecordOf(txn_, record, parent);
          });
    });
  }

  Transaction& txn_;
  const v1::FindVersionsRequest& request_;
  const std::vector<Scope::Range> ranges_;
  std::vector<SearchIndex> indexes_;
  SearchIndex times_{IndexKind::kTime};
  std::optional<VersionRow> parent_;
  v1::FindVersionsResponse out_;
  size_t bytes_ = 0;
  int walked_ = 0;
};

}  // namespace

absl::StatusOr<v1::FindVersionsResponse> FindVersions(
    Store& store, const v1::FindVersionsRequest& request, const Scope& scope) {
  if (request.metadata_size() + request.notes_size() > kMaxSearchedPairs) {
    return Error(Reason::kLimitExceeded,
                 "a search takes at most {} pairs of metadata and notes",
                 kMaxSearchedPairs);
  }
  if (!request.tag().empty()) TK_RETURN_IF_ERROR(ValidateTag(request.tag()));
  if (request.author().find('\0') != std::string::npos)
    return Error(Reason::kInvalidName, "no name holds a NUL");
  return store.catalog().Query([&](Transaction& txn) {
    return VersionSearch(txn, request, scope).Run();
  });
}

}  // namespace tensorkeep
