#include "tensorkeep/server/api/browser.h"

#include <algorithm>
#include <bitset>
#include <span>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/windows.h"
#include "tensorkeep/server/formats/version_files.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

constexpr uint32_t kMaxBrowsedEntries = 200;

}  // namespace

// The items of one tree: a version's files, or the blobs of one of its sets.
class Browser::Listing {
 public:
  // `set` is null for the files.
  Listing(const Manifest& manifest, const SetEntry* set)
      : manifest_(manifest), set_(set) {}

  // It serves as a NameTree::NameOf.
  std::string_view operator()(uint32_t item) const {
    return set_ != nullptr ? blob(item).spec.name : manifest_.files[item].path;
  }

  Tree Sort() const {
    const size_t count =
        set_ != nullptr ? set_->blobs.size() : manifest_.files.size();
    Tree tree{.names = NameTree(count, *this, set_ != nullptr ? "./" : "/"),
              .size_before = {0},
              .tensors_before = {0}};
    for (const uint32_t item : tree.names.ItemsOf({0, count})) {
      const uint64_t size =
          set_ != nullptr ? blob(item).spec.bytes : manifest_.files[item].size;
      tree.size_before.push_back(tree.size_before.back() + size);
      if (set_ != nullptr && blob(item).spec.is_tensor())
        tree.dtypes.push_back(blob(item).spec.dtype);
      tree.tensors_before.push_back(tree.dtypes.size());
    }
    return tree;
  }

  void Describe(const Tree& tree, NameTree::Run run,
                v1::BrowseResponse::Entry& out) const {
    const uint32_t first = tree.names.ItemsOf(run).front();
    if (run.size() > 1) {
      DescribeGroup(tree, run, *out.mutable_group());
    } else if (set_ != nullptr) {
      DescribeBriefly(blob(first), out.mutable_blob());
    } else {
      *out.mutable_file() = InfoOf(manifest_.files[first]);
    }
  }

 private:
  const BlobEntry& blob(uint32_t item) const {
    return manifest_.blobs[set_->blobs[item]];
  }

  void DescribeGroup(const Tree& tree, NameTree::Run run,
                     v1::BrowseResponse::Group& out) const {
    out.set_prefix(std::string(tree.names.PrefixOf(*this, run)));
    out.set_count(run.size());
    out.set_size(tree.size_before[run.end] - tree.size_before[run.first]);
    std::bitset<256> seen;
    for (uint32_t i = tree.tensors_before[run.first];
         i < tree.tensors_before[run.end]; ++i) {
      const auto code = static_cast<uint8_t>(tree.dtypes[i]);
      if (!seen[code]) out.add_dtypes(std::string(NameOf(tree.dtypes[i])));
      seen[code] = true;
    }
  }

  const Manifest& manifest_;
  const SetEntry* const set_;
};

absl::StatusOr<v1::BrowseResponse> Browser::Browse(
    const v1::BrowseRequest& request) {
  TK_ASSIGN_OR_RETURN(const OpenedVersion opened,
                      request.files()
                          ? opener_.Open(request.ref())
                          : opener_.OpenSet(request.ref(), request.set()));
  const ManifestIndex& indexed = opened.indexed();
  const Listing listing(indexed.manifest(), opened.set);
  const Key key = {indexed.version().id, indexed.version().digest,
                   request.files(), request.files() ? "" : opened.set->name};
  std::shared_ptr<const Tree> tree = trees_.Find(key);
  if (tree == nullptr) {
    DecodeMemory::Reservation sorting(memory_);
    TK_RETURN_IF_ERROR(sorting.Grow(indexed.memory_bytes()));
    tree = std::make_shared<Tree>(listing.Sort());
    trees_.Put(key, tree, kKiB + 5 * tree->names.memory_bytes());
  }

  const NameTree::Run group = tree->names.Find(listing, request.prefix());
  const std::string& token = request.page_token();
  uint64_t next =
      token.empty() ? group.first : ParseUint(token).value_or(group.end + 1);
  if (next < group.first || next > group.end) return BadPageToken(token);
  const uint32_t most = request.page_size() == 0
                            ? kMaxBrowsedEntries
                            : std::min(request.page_size(), kMaxBrowsedEntries);
  v1::BrowseResponse out;
  while (next < group.end && std::cmp_less(out.entries_size(), most)) {
    const NameTree::Run child =
        tree->names.ChildAt(listing, request.prefix(), next);
    listing.Describe(*tree, child, *out.add_entries());
    next = child.end;
  }
  if (next < group.end) out.set_next_page_token(std::to_string(next));
  return out;
}

}  // namespace tensorkeep
