// `tensorkeep quota`, `retention` and `protect`.

#include <algorithm>
#include <array>
#include <set>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/json.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

constexpr size_t kMaxPrunedListed = 20;

std::string KeptBy(const client::Retention& rule) {
  std::vector<std::string> kept;
  if (rule.keep_last != 0) {
    kept.push_back("the last " + Count(rule.keep_last, "version"));
  }
  if (rule.keep_for) {
    kept.push_back("versions younger than " + DurationText(*rule.keep_for));
  }
  return kept.empty() ? "every version" : Join(kept, ", and ");
}

std::string RulesText(const std::vector<client::Retention>& rules) {
  Table table({"TARGET", "KEEPS"});
  for (const client::Retention& rule : rules) {
    table.Add({rule.target, KeptBy(rule)});
  }
  return table.ToString();
}

std::string ChangeText(const Arguments& args, const client::Retention& rule,
                       const client::Pruned& pruned) {
  std::string text = args.dry_run ? Line("dry run: nothing was changed") : "";
  text += Line(args.clear ? rule.target + " has no rule of its own"
                          : rule.target + " keeps " + KeptBy(rule));
  text += Line(fmt::format("{} {}", args.dry_run ? "would delete" : "deleted",
                           Count(pruned.count, "version")));
  const size_t listed = std::min(pruned.refs.size(), kMaxPrunedListed);
  for (size_t i = 0; i < listed; ++i) text += Line("  " + pruned.refs[i]);
  if (listed < pruned.count) {
    text += Line(fmt::format("  and {} more", pruned.count - listed));
  }
  return text;
}

// Refuses a bare name that is also a namespace. The server does that for a
// change, but cannot for a list, which takes any prefix.
absl::Status RefuseNamespaceAsModel(Context& context, const std::string& name,
                                    const std::string& model) {
  if (name.empty() || name.find('/') != std::string::npos) {
    return absl::OkStatus();
  }
  const std::string space = name + '/';
  TK_ASSIGN_OR_RETURN(const std::vector<client::Retention> rules,
                      context.client.ListRetentions(space, context.call));
  if (rules.empty()) {
    TK_ASSIGN_OR_RETURN(const std::vector<client::Version> models,
                        context.client.ListModels(space, context.call));
    if (models.empty()) return absl::OkStatus();
  }
  return Error(
      Reason::kInvalidName,
      "{} is ambiguous: write {} for the namespace, or {} for the model",
      Quote(name), Quote(space), Quote(model));
}

// For a model, only the rule that governs it: its own, or its namespace's.
absl::Status ListRules(Context& context, const std::string& target) {
  const std::string space =
      target.empty() ? "" : fmt::format("{}/", NamespaceOf(target));
  TK_ASSIGN_OR_RETURN(std::vector<client::Retention> rules,
                      context.client.ListRetentions(space, context.call));
  if (target != space) {
    const bool has_own =
        std::ranges::count(rules, target, &client::Retention::target) != 0;
    std::erase_if(rules, [&](const client::Retention& rule) {
      return rule.target != (has_own ? target : space);
    });
  }
  return context.Print(RulesText(rules), {{"rules", JsonOf(rules)}});
}

absl::Status ShowQuota(Context& context, std::string_view space) {
  TK_ASSIGN_OR_RETURN(const std::vector<client::Usage> all,
                      context.client.GetUsage(context.call));
  const auto found = std::ranges::find(all, space, &client::Usage::name);
  if (found != all.end()) return context.Print(*found);
  return Error(Reason::kVersionNotFound,
               "namespace {} holds nothing and has no quota of its own, or "
               "is not yours to read",
               Quote(space));
}

std::string ProtectionsText(const std::vector<client::Protection>& rules) {
  Table table({"TARGET", "TAG", "MOVED BY", "REQUIRES"});
  for (client::Protection rule : rules) {
    rule.movers.emplace_back("admins");
    table.Add({rule.target, rule.tag, Join(rule.movers, ", "),
               rule.require_finite ? "finite weights" : ""});
  }
  return table.ToString();
}

// For a model: its own rules, and those of its namespace for other tags.
absl::Status ListProtections(Context& context) {
  const std::string& name = context.args.name;
  std::string target;
  if (!name.empty()) {
    TK_ASSIGN_OR_RETURN(target, ParseRuleTarget(name));
  }
  TK_RETURN_IF_ERROR(RefuseNamespaceAsModel(context, name, target));
  const std::string space =
      target.empty() ? "" : fmt::format("{}/", NamespaceOf(target));
  TK_ASSIGN_OR_RETURN(std::vector<client::Protection> rules,
                      context.client.ListProtections(space, context.call));
  std::set<std::string> own_tags;
  for (const client::Protection& rule : rules) {
    if (rule.target == target) own_tags.insert(rule.tag);
  }
  std::erase_if(rules, [&](const client::Protection& rule) {
    return target != space &&
           rule.target != (own_tags.contains(rule.tag) ? target : space);
  });
  return context.Print(ProtectionsText(rules), {{"rules", JsonOf(rules)}});
}

}  // namespace

absl::Status Quota(Context& context) {
  const Arguments& args = context.args;
  std::string_view space = args.name;
  if (space.ends_with('/')) space.remove_suffix(1);  // As `retention` takes it.
  TK_RETURN_IF_ERROR(ValidateNamespace(space));
  if (!args.quota) return ShowQuota(context, space);

  std::optional<uint64_t> bytes;
  if (*args.quota == "unlimited") {
    bytes = client::kUnlimited;
  } else if (*args.quota != "default") {
    TK_ASSIGN_OR_RETURN(bytes, ParseBytes(*args.quota));
  }
  return context.Print(context.client.SetQuota(space, bytes, context.call));
}

absl::Status Retention(Context& context) {
  const Arguments& args = context.args;
  client::Retention rule{.keep_last = args.keep_last,
                         .keep_for = args.keep_for};
  if (!args.name.empty()) {
    TK_ASSIGN_OR_RETURN(rule.target, ParseRuleTarget(args.name));
  }
  const std::array kinds = {args.keep_last != 0 || args.keep_for.has_value(),
                            args.all, args.clear};
  const auto given = std::ranges::count(kinds, true);
  if (given == 0 && !args.dry_run) {
    TK_RETURN_IF_ERROR(RefuseNamespaceAsModel(context, args.name, rule.target));
    return ListRules(context, rule.target);
  }
  if (given != 1 || rule.target.empty()) {
    return Error(
        Reason::kInvalidRequest,
        "a change takes a target, such as team/bert or team/, and "
        "either --keep-last and --keep-for, or --keep-all, or --clear");
  }
  const client::RetentionOptions options{.dry_run = args.dry_run,
                                         .call = context.call};
  // As it was typed, so that the server can tell whether it is ambiguous.
  client::Retention typed = rule;
  typed.target = args.name;
  TK_ASSIGN_OR_RETURN(const client::Pruned pruned,
                      args.clear
                          ? context.client.ClearRetention(typed.target, options)
                          : context.client.SetRetention(typed, options));
  const Json change = {{"dry_run", args.dry_run},
                       {"rule", args.clear ? Json() : JsonOf(rule)}};
  return context.Print(ChangeText(args, rule, pruned),
                       Merged(change, JsonOf(pruned)));
}

absl::Status Protect(Context& context) {
  const Arguments& args = context.args;
  const bool has_terms = !args.movers.empty() || args.require_finite;
  if (!args.tag && !has_terms && !args.clear) return ListProtections(context);
  if (!args.tag || (args.clear && has_terms)) {
    return Error(Reason::kInvalidRequest,
                 "a change takes a target and a tag, such as team/ prod, and "
                 "either --by and --require-finite, or --clear");
  }
  TK_ASSIGN_OR_RETURN(
      const client::Protection rule,
      args.clear ? context.client.Unprotect(args.name, *args.tag, context.call)
                 : context.client.Protect(
                       {args.name, *args.tag, args.movers, args.require_finite},
                       context.call));
  if (!args.clear)
    return context.Print(ProtectionsText({rule}), {{"rule", JsonOf(rule)}});
  return context.Print(Line(fmt::format("{} has no rule of its own for {}",
                                        rule.target, rule.tag)),
                       {{"rule", nullptr}});
}

}  // namespace tensorkeep::cli
