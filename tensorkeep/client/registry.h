// The options and results of the calls for notes, lineage, searches and
// protected tags. Plain values.

#ifndef TENSORKEEP_CLIENT_REGISTRY_H_
#define TENSORKEEP_CLIENT_REGISTRY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::client {

// What a version was made from. The record outlives the parent.
struct Parent {
  std::string ref;  // By the name that its model has now; or a URL.
  std::string digest;
  // "live", "deleted" (it can be restored), "gone", or "external" for a URL.
  std::string state;
};

struct TaggedVersion {
  Version version;
  std::vector<std::string> tags;  // Up to 100.
};

struct Details {
  Version version;
  std::vector<std::string> tags;  // Up to 100.
  // Those in a namespace that the caller may not read are left out.
  std::vector<Parent> parents;
  Metadata notes;
};

// A version must pass every filter that is set.
struct Search {
  std::string prefix;  // Of "namespace/name".
  Metadata metadata;
  Metadata notes;
  // A ref, or a URL. "hf://org/model" stands for all its revisions.
  std::string parent;
  std::string tag;
  std::optional<absl::Time> since;   // Created then or later.
  std::optional<absl::Time> before;  // Created earlier.
  std::string author;
};

struct Renamed {
  std::string model;
  std::string to;
  uint64_t version_count = 0;
};

// Only admins of the namespace and `movers` may set, move or remove the tag,
// and nobody may delete the version that it is on.
struct Protection {
  std::string target;  // "team/bert", or "team/" for its other models.
  std::string tag;
  std::vector<std::string> movers;  // The names of tokens.
  bool require_finite = false;      // As Client::CheckFinite judges.
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_REGISTRY_H_
