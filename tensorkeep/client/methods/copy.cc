// Client::Copy: which versions go, and where the tags then belong.

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/countdown.h"
#include "tensorkeep/client/transfer/copy_version.h"

namespace tensorkeep::client {
namespace {

template <typename T>
absl::StatusOr<std::vector<T>> NoneIfAbsent(
    absl::StatusOr<std::vector<T>> list) {
  if (ReasonOf(list.status()) != Reason::kVersionNotFound) return list;
  return std::vector<T>();
}

// Finds the target's copies of versions. The creation time tells a copy from
// other versions with its digest.
class Twins {
 public:
  // Borrows `there`.
  explicit Twins(const std::vector<Version>& there) {
    for (const Version& version : there)
      all_[{version.digest, version.create_time}][version.number] = &version;
  }

  // Only among those above number `after`, so that a history keeps its order,
  // and its newest version stays the newest. Null if there is none.
  const Version* Find(const Version& version, uint64_t after) const {
    const auto alike = all_.find({version.digest, version.create_time});
    if (alike == all_.end()) return nullptr;
    const ByNumber& twins = alike->second;
    auto twin =
        version.number > after ? twins.find(version.number) : twins.end();
    if (twin == twins.end()) twin = twins.upper_bound(after);
    return twin == twins.end() ? nullptr : twin->second;
  }

 private:
  using ByNumber = std::map<uint64_t, const Version*>;

  std::map<std::pair<std::string_view, absl::Time>, ByNumber> all_;
};

// A copy deletes nothing, so the target may serve what the source has
// withdrawn.
void NoteLeftovers(const std::vector<Version>& there,
                   const std::vector<Tag>& tags_there, Copied& copied) {
  if (!there.empty() && !copied.versions.empty() &&
      there.front().number > copied.versions.back().to.number) {
    copied.notices.push_back(fmt::format(
        "on the target, the newest version is {}, which the source lacks",
        Quote(there.front().ref)));
  }
  std::set<std::string_view> copied_tags;
  for (const TagMove& move : copied.tags) copied_tags.insert(move.tag);
  for (const Tag& tag : tags_there) {
    if (!copied_tags.contains(tag.name)) {
      copied.notices.push_back(
          fmt::format("the target keeps its own tag {} on @{}", Quote(tag.name),
                      tag.version));
    }
  }
}

bool HasGone(const absl::Status& status) {
  return ReasonOf(status) == Reason::kVersionNotFound;
}

// Notes often come after the version has been copied.
absl::Status CopyNotes(const Client& source, const Version& from,
                       const Client& target, const Version& to,
                       const CallOptions& call) {
  TK_ASSIGN_OR_RETURN(const Details ours,
                      source.GetDetails(from.ExactRef(), call));
  if (ours.notes.empty()) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const Details theirs,
                      target.GetDetails(to.ExactRef(), call));
  if (std::ranges::includes(theirs.notes, ours.notes)) return absl::OkStatus();
  return target.SetNotes(to.ExactRef(), ours.notes, {}, call).status();
}

}  // namespace

absl::StatusOr<Copied> Client::Copy(std::string_view ref, const Client& target,
                                    const CallOptions& call) const {
  TK_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  const std::string& model = parsed.model;
  const bool whole = parsed.tag.empty() && !parsed.names_a_version();
  const auto rest = Countdown(call);

  // Tags are listed first, so that each tag's version is in the later list.
  std::vector<Tag> tags;
  std::vector<Version> versions;
  if (whole) {
    TK_ASSIGN_OR_RETURN(tags, ListTags(model, rest()));
    TK_ASSIGN_OR_RETURN(versions, ListVersions(model, false, rest()));
    std::ranges::reverse(versions);
  }
  if (versions.empty()) {
    TK_ASSIGN_OR_RETURN(versions.emplace_back(), Resolve(ref, rest()));
    if (!parsed.tag.empty()) tags = {{parsed.tag, versions.back().number}};
  }
  TK_ASSIGN_OR_RETURN(const std::vector<Version> there,
                      NoneIfAbsent(target.ListVersions(model, false, rest())));

  const Twins twins(there);
  Copied copied;
  std::map<uint64_t, std::string> new_refs;
  for (const Version& version : versions) {
    const uint64_t after =
        copied.versions.empty() ? 0 : copied.versions.back().to.number;
    const Version* const twin = twins.Find(version, after);
    absl::StatusOr<CopiedVersion> done =
        twin != nullptr
            ? CopiedVersion{.from = version, .to = *twin, .was_there = true}
            : CopyVersion(*connection_, *target.connection_, version, rest());
    if (twin != nullptr) {
      const absl::Status noted =
          CopyNotes(*this, version, target, *twin, rest());
      if (!noted.ok()) done = noted;
    }
    if (HasGone(done.status()) && versions.size() > 1) {
      copied.notices.push_back(Quote(version.ref) +
                               " was deleted before it could be copied");
      continue;
    }
    TK_RETURN_IF_ERROR(done.status());
    new_refs[version.number] = done->to.ref;
    copied.versions.push_back(*std::move(done));
  }
  for (const Tag& tag : tags) {
    const auto found = new_refs.find(tag.version);
    if (found == new_refs.end()) continue;
    // The source has the tag on that version, so its expiry was accepted there.
    const absl::StatusOr<TagMove> move =
        target.SetTag(found->second, tag.name, {}, rest(), IfExpiring::kAccept);
    if (HasGone(move.status())) continue;  // It has expired since.
    TK_ASSIGN_OR_RETURN(copied.tags.emplace_back(), move);
  }
  if (whole && !there.empty()) {
    TK_ASSIGN_OR_RETURN(const std::vector<Tag> tags_there,
                        target.ListTags(model, rest()));
    NoteLeftovers(there, tags_there, copied);
  }
  return copied;
}

}  // namespace tensorkeep::client
