// `tensorkeep find`, `note`, `lineage`, `cp` and `mv`.

#include <deque>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

// The most ancestors whose own parents are looked up.
constexpr size_t kMaxAncestors = 100;

struct Ancestor {
  std::string child;
  client::Parent parent;
};

// The nearest first. The line ends at a version that is gone, since its record
// of its own parents went with it.
absl::StatusOr<std::vector<Ancestor>> AncestorsOf(
    Context& context, const client::Details& details) {
  std::vector<Ancestor> ancestors;
  std::set<std::string> seen;
  for (std::deque<client::Details> left = {details}; !left.empty();
       left.pop_front()) {
    for (const client::Parent& parent : left.front().parents) {
      ancestors.push_back({left.front().version.ref, parent});
      if (parent.state == "gone" || parent.state == "external" ||
          !seen.insert(parent.ref).second || seen.size() > kMaxAncestors) {
        continue;
      }
      const client::Version version{.ref = parent.ref, .digest = parent.digest};
      auto above = context.client.GetDetails(version.ReadRef(), context.call);
      if (absl::IsNotFound(above.status())) continue;  // It has just gone.
      TK_ASSIGN_OR_RETURN(left.emplace_back(), std::move(above));
    }
  }
  if (seen.size() > kMaxAncestors)
    context.terminal.Say(
        fmt::format("stopped after {} ancestors", kMaxAncestors));
  return ancestors;
}

}  // namespace

absl::Status Find(Context& context) {
  History found;
  TK_ASSIGN_OR_RETURN(found.entries,
                      context.client.Find(context.args.search, context.call));
  return context.Print(found);
}

absl::Status Note(Context& context) {
  const Arguments& args = context.args;
  Metadata notes;
  if (args.notes.empty() && args.keys.empty()) {
    TK_ASSIGN_OR_RETURN(client::Details details,
                        context.client.GetDetails(args.ref, context.call));
    notes = std::move(details.notes);
  } else {
    TK_ASSIGN_OR_RETURN(
        notes,
        context.client.SetNotes(args.ref, args.notes, args.keys, context.call));
  }
  Table table({"NOTE", "VALUE"});
  for (const auto& [key, value] : notes) table.Add({key, value});
  return context.Print(table.ToString(), {{"notes", notes}});
}

absl::Status Lineage(Context& context) {
  TK_ASSIGN_OR_RETURN(
      const client::Details details,
      context.client.GetDetails(context.args.ref, context.call));
  TK_ASSIGN_OR_RETURN(const std::vector<Ancestor> ancestors,
                      AncestorsOf(context, details));
  TK_ASSIGN_OR_RETURN(
      const std::vector<client::TaggedVersion> children,
      context.client.Find({.parent = details.version.ReadRef()}, context.call));
  Table table({"VERSION", "MADE FROM"});
  for (const client::TaggedVersion& child : children)
    table.Add({child.version.ref, details.version.ref});
  Json above = Json::array();
  for (const auto& [child, parent] : ancestors) {
    table.Add({child, ParentText(parent)});
    above.push_back(Merged(JsonOf(parent), {{"child", child}}));
  }
  return context.Print(
      children.empty() && ancestors.empty()
          ? Line(details.version.ref + " has no parents and no children")
          : table.ToString(),
      {{"ref", details.version.ref},
       {"ancestors", above},
       {"children", JsonOf(children)}});
}

absl::Status Promote(Context& context) {
  const Arguments& args = context.args;
  TK_ASSIGN_OR_RETURN(const client::Version made,
                      context.client.Promote(args.ref, args.destination,
                                             args.message, context.call));
  return context.Print(Line(fmt::format("copied {} to {}", args.ref, made.ref)),
                       JsonOf(made));
}

absl::Status Rename(Context& context) {
  TK_ASSIGN_OR_RETURN(
      const client::Renamed renamed,
      context.client.Rename(context.args.ref, context.args.destination,
                            context.call));
  return context.Print(
      Line(fmt::format("renamed {} to {} ({})", renamed.model, renamed.to,
                       Count(renamed.version_count, "version"))),
      JsonOf(renamed));
}

}  // namespace tensorkeep::cli
