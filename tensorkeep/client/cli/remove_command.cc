// `tensorkeep rm`: of one version, of a model, or of what a search finds.

#include <algorithm>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

constexpr size_t kMostDeletedUnasked = 10;

bool HasFilters(const client::Search& search) {
  return !search.metadata.empty() || !search.notes.empty() ||
         !search.parent.empty() || !search.tag.empty() || search.since ||
         search.before || !search.author.empty();
}

absl::Status ConfirmRemoval(Context& context, const History& doomed) {
  const Arguments& args = context.args;
  std::vector<std::string> models;
  for (const client::TaggedVersion& one : doomed.entries) {
    if (std::ranges::count(models, one.version.model) == 0 &&
        models.size() < 100)
      models.push_back(one.version.model);
  }
  // Whoever types "team/bert" may not have "team/bert-large" in mind.
  const bool beyond_model = !args.ref.empty() && !args.ref.ends_with('/') &&
                            !models.empty() && models != std::vector{args.ref};
  const bool grave = doomed.entries.size() > kMostDeletedUnasked ||
                     beyond_model || (args.rm.purge && !models.empty());
  if (args.yes || !grave) return absl::OkStatus();
  const std::string what =
      fmt::format("{} {} of {}", args.rm.purge ? "purge" : "delete",
                  Count(doomed.entries.size(), "version"), QuoteList(models));
  if (context.terminal.Confirm("Really " + what + '?')) return absl::OkStatus();
  return Error(Reason::kCancelled,
               "this would {}, and nothing was done; --dry-run lists them, and "
               "--yes goes ahead",
               what);
}

// Takes out of `doomed` those that the server would refuse to delete.
absl::Status SpareTagged(Context& context, History& doomed) {
  const bool force = context.args.rm.force;
  std::set<std::pair<std::string, std::string>> guarded;  // Targets and tags.
  if (force) {
    TK_ASSIGN_OR_RETURN(const std::vector<client::Protection> rules,
                        context.client.ListProtections("", context.call));
    for (const client::Protection& rule : rules)
      guarded.emplace(rule.target, rule.tag);
  }
  const size_t spared =
      std::erase_if(doomed.entries, [&](const client::TaggedVersion& one) {
        const std::string& model = one.version.model;
        return std::ranges::any_of(one.tags, [&](const std::string& tag) {
          return !force || guarded.contains({model, tag}) ||
                 guarded.contains({std::string(NamespaceOf(model)) + '/', tag});
        });
      });
  if (spared > 0) {
    context.terminal.Say(fmt::format(
        "leaving {} with {}", Count(spared, "version"),
        force ? "a protected tag" : "a tag; --force takes those too"));
  }
  return absl::OkStatus();
}

absl::Status RemoveFound(Context& context) {
  const Arguments& args = context.args;
  if (args.rm.all || args.ref.find_first_of(":@") != std::string::npos) {
    return Error(Reason::kInvalidRequest,
                 "with filters, rm takes a prefix such as team/, and no --all");
  }
  client::Search search = args.search;
  search.prefix = args.ref;
  History doomed;
  TK_ASSIGN_OR_RETURN(doomed.entries,
                      context.client.Find(search, context.call));
  TK_RETURN_IF_ERROR(SpareTagged(context, doomed));

  client::Deletion total{.count = doomed.entries.size()};
  if (!args.dry_run) {
    TK_RETURN_IF_ERROR(ConfirmRemoval(context, doomed));
    client::DeleteOptions options = args.rm;
    options.call = context.call;
    // The oldest go first, so that a model keeps its newest version until the
    // last.
    for (size_t done = 0; done < total.count; ++done) {
      const auto deleted = context.client.Delete(
          doomed.entries[total.count - 1 - done].version.ExactRef(), options);
      if (!deleted.ok()) {
        return Error(ReasonOf(deleted.status()), "stopped after {} of {}: {}",
                     done, Count(total.count, "version"),
                     MessageOf(deleted.status()));
      }
      total.purge_time = deleted->purge_time;
    }
  }
  std::string outcome =
      "dry run: would delete " + Count(total.count, "version") + '\n';
  if (!args.dry_run)
    outcome = total.count == 0 ? Line("deleted nothing") : cli::ToText(total);
  return context.Print(
      cli::ToText(doomed) + outcome,
      Merged(JsonOf(total), {{"dry_run", args.dry_run},
                             {"versions", JsonOf(doomed.entries)}}));
}

}  // namespace

absl::Status Remove(Context& context) {
  const Arguments& args = context.args;
  if (HasFilters(args.search)) return RemoveFound(context);
  if (args.dry_run || args.ref.empty()) {
    return MakeError(Reason::kInvalidRequest,
                     args.dry_run
                         ? "--dry-run needs a filter, such as --before 30d"
                         : "rm takes a ref, or a filter such as --before 30d");
  }
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(args.ref));
  if (!args.rm.all && !ref.names_a_version()) {
    return Error(Reason::kInvalidRequest,
                 "rm takes one version, such as {0}@7, or --all {0}",
                 ref.model);
  }
  client::DeleteOptions options = args.rm;
  options.call = context.call;
  return context.Print(context.client.Delete(args.ref, options));
}

}  // namespace tensorkeep::cli
