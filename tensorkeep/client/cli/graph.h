// The forms that `tensorkeep graph` prints. Names in them may be anyone's text.

#ifndef TENSORKEEP_CLIENT_CLI_GRAPH_H_
#define TENSORKEEP_CLIENT_CLI_GRAPH_H_

#include <string>

#include "tensorkeep/client/graphs/found_graph.h"

namespace tensorkeep::cli {

// A summary.
std::string ToText(const client::FoundGraph& graph);

// For Graphviz: a cluster for each subgraph, and dashes for control edges.
std::string ToDot(const GraphModel& model);

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_GRAPH_H_
