// Finds a version's graph, and describes it. Names in it may be anyone's text.

#ifndef TENSORKEEP_CLIENT_GRAPHS_FOUND_GRAPH_H_
#define TENSORKEEP_CLIENT_GRAPHS_FOUND_GRAPH_H_

#include <optional>
#include <string>
#include <string_view>

#include "tensorkeep/client/client.h"

namespace tensorkeep::client {

struct FoundGraph {
  std::string ref;
  std::string set;
  std::string blob;
  GraphModel model;  // Valid.
  bool has_other_sets = false;
};

// Looks in the set that `options` name, or else in each in turn. Without a
// `name`, the set must have one graph. kBlobNotFound or kInvalidRequest.
absl::StatusOr<FoundGraph> FindGraph(const Client& client, std::string_view ref,
                                     const std::optional<std::string>& name,
                                     const ReadOptions& options);

// All but the `native` parts, as docs/reference/graphs.md promises: one line,
// all ASCII.
std::string ToJson(const FoundGraph& graph);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_GRAPHS_FOUND_GRAPH_H_
