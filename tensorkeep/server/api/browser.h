// Lists a version's blobs or files, one level of their tree at a time.

#ifndef TENSORKEEP_SERVER_API_BROWSER_H_
#define TENSORKEEP_SERVER_API_BROWSER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "tensorkeep/server/api/name_tree.h"
#include "tensorkeep/server/core/object_cache.h"
#include "tensorkeep/server/formats/decode_memory.h"
#include "tensorkeep/server/memory/version_opener.h"
#include "tensorkeep/v1/browse.pb.h"

namespace tensorkeep {

// Thread-safe. Its arguments must outlive it.
class Browser {
 public:
  Browser(VersionOpener& opener, DecodeMemory& memory)
      : opener_(opener), memory_(memory) {}

  // Implements the API's Browse. Only the first call for a weight set sorts it.
  absl::StatusOr<v1::BrowseResponse> Browse(const v1::BrowseRequest& request);

 private:
  class Listing;

  // The items' sizes and dtypes are in the tree's order, so that a group's are
  // read without touching the manifest.
  struct Tree {
    NameTree names;
    std::vector<uint64_t> size_before;  // For each place, and for the end.
    std::vector<DType> dtypes;          // Only of the tensors.
    std::vector<uint32_t> tensors_before;
  };

  // A version's id and digest, whether it is of the files, and else the set.
  using Key = std::tuple<int64_t, Digest, bool, std::string>;

  VersionOpener& opener_;
  DecodeMemory& memory_;
  ObjectCache<Key, Tree> trees_{16 * kMiB};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_BROWSER_H_
