#include "tensorkeep/base/error.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/graph.h"

namespace tensorkeep::cli {

absl::Status ShowGraph(Context& context) {
  const Arguments& args = context.args;
  if (args.dot && args.json)
    return Error(Reason::kInvalidRequest, "choose one of --dot and --json");
  TK_ASSIGN_OR_RETURN(
      client::FoundGraph graph,
      client::FindGraph(context.client, args.ref, args.blob,
                        {.set = args.set, .call = context.call}));
  if (args.tidy) TidyBoundary(graph.model);
  if (args.set.empty() && graph.has_other_sets) {
    context.terminal.Say(
        fmt::format("this is the graph of set {}; --from chooses another",
                    Quote(graph.set)));
  }
  if (args.json) return context.terminal.Print(client::ToJson(graph));
  return context.terminal.Print(args.dot ? ToDot(graph.model) : ToText(graph));
}

}  // namespace tensorkeep::cli
