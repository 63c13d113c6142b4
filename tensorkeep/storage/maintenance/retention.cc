#include "tensorkeep/storage/maintenance/retention.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/pruner.h"
#include "tensorkeep/storage/versions/receipts.h"
#include "tensorkeep/storage/versions/rule_target.h"

namespace tensorkeep {
namespace {

constexpr int kMaxDeletedListed = 1000;
// In versions judged. Each model takes several round trips of its own.
constexpr int64_t kCostOfAModel = 20;

// A request, once checked.
struct RuleChange {
  std::string target;
  std::optional<KeepRule> keep;  // Absent to clear the rule.

  static absl::StatusOr<RuleChange> Parse(
      const v1::SetRetentionRequest& request) {
    const v1::Retention& rule = request.rule();
    RuleChange change;
    TK_ASSIGN_OR_RETURN(change.target, ParseRuleTarget(rule.target()));
    if (request.clear()) {
      if (rule.keep_last() == 0 && !rule.has_keep_for()) return change;
      return Error(Reason::kInvalidRequest,
                   "a rule that is cleared takes no keep_last or keep_for");
    }
    TK_ASSIGN_OR_RETURN(const absl::Duration age, FromProto(rule.keep_for()));
    if (rule.has_keep_for() && age < absl::Microseconds(1)) {
      return Error(Reason::kInvalidRequest,
                   "keep_for must be above zero; to keep only the newest "
                   "version, set keep_last to 1");
    }
    change.keep = KeepRule{rule.keep_last(), absl::ToInt64Microseconds(age)};
    return change;
  }

  bool for_namespace() const { return target.ends_with('/'); }
  std::string space() const { return std::string(NamespaceOf(target)); }
};

// No name holds U+0001, so this sorts before every name after `model`.
std::string PastModel(const std::string& model) { return model + '\x01'; }

// Walks over models and their versions, a batch to a transaction.
class RuleSweep {
 public:
  // Over all models or, with `change`, over those that it bears on.
  RuleSweep(Store& store, std::optional<RuleChange> change, bool dry_run)
      : store_(store), change_(std::move(change)), dry_run_(dry_run) {
    if (!change_) return;
    at_.model = change_->target;
    end_ = change_->for_namespace() ? PastNamespace(change_->space())
                                    : PastModel(change_->target);
  }

  absl::StatusOr<v1::SetRetentionResponse> Run(const RetentionHooks& hooks) {
    v1::SetRetentionResponse report;
    while (at_.model < end_) {
      TK_RETURN_IF_ERROR(hooks.cancel_check());
      // Mostly there is nothing to delete, and then no writer has to wait.
      TK_ASSIGN_OR_RETURN(Batch batch,
                          store_.catalog().Query([&](Transaction& txn) {
                            return Step(txn, std::nullopt);
                          }));
      if (!dry_run_ && !batch.doomed.empty()) {
        const std::string space(NamespaceOf(batch.doomed.front().first));
        TK_ASSIGN_OR_RETURN(batch, store_.catalog().Update(
                                       Lock::Of(space), [&](Transaction& txn) {
                                         return Step(txn, space);
                                       }));
      }
      for (auto& [model, numbers] : batch.doomed) {
        std::ranges::reverse(numbers);
        if (!dry_run_) hooks.deleted(model, numbers);
        AddToReport(model, numbers, report);
      }
      at_ = std::move(batch.next);
    }
    return report;
  }

 private:
  struct Position {
    std::string model;  // This one, or the first after it.
    int64_t below = kAboveAllVersions;
  };

  struct Batch {
    std::vector<std::pair<std::string, std::vector<uint64_t>>> doomed;
    Position next;
  };

  static void AddToReport(const std::string& model,
                          const std::vector<uint64_t>& numbers,
                          v1::SetRetentionResponse& report) {
    report.set_deleted_count(report.deleted_count() + numbers.size());
    for (const uint64_t number : numbers) {
      if (report.deleted_size() == kMaxDeletedListed) return;
      report.add_deleted(fmt::format("{}@{}", model, number));
    }
  }

  // It deletes only within the namespace `locked`, and stops at its end.
  Batch Step(Transaction& txn, const std::optional<std::string>& locked) const {
    // A catalog in doubt may have rules that are old, and lack newer tags.
    if (!CollectionSuspension(txn).empty()) return {.next = {end_}};
    Batch batch{.next = at_};
    Position& at = batch.next;
    std::string end = end_;
    if (locked) {
      if (at.model < *locked + '/') at = {*locked + '/'};
      end = std::min(end, PastNamespace(*locked));
    }
    for (int64_t budget = kPruneBatch;
         budget > kCostOfAModel && at.model < end;) {
      budget -= kCostOfAModel;
      const std::string model = FirstModelFrom(txn, at.model).value_or(end_);
      if (model >= end) {
        at = {end};
        break;
      }
      const std::optional<KeepRule> keep = RuleFor(txn, model);
      if (!keep) {
        const auto next = RulesIn(txn, {PastModel(model), end_}, 1);
        at = {next.empty() ? end_ : next.front().target};
        continue;
      }
      int64_t below = 0;
      if (!keep->keeps_all()) {
        Pruner pruner(txn, store_, model, *keep);
        below = pruner.Judge(at.below, budget);
        if (locked) pruner.Delete();
        if (!pruner.doomed().empty()) {
          batch.doomed.emplace_back(model, pruner.doomed());
        }
      }
      at = below == 0 ? Position{PastModel(model)} : Position{model, below};
    }
    return batch;
  }

  std::optional<KeepRule> RuleFor(Transaction& txn,
                                  const std::string& model) const {
    const std::optional<TargetedRule> rule =
        RuleOfModel(model, [&](const std::string& target) {
          const bool tried = dry_run_ && change_ && change_->target == target;
          return tried ? change_->keep : RuleOfTarget(txn, target);
        });
    if (!rule) return std::nullopt;
    // A change to a namespace's rule leaves alone a model that has its own.
    const bool bears =
        !change_ || !change_->for_namespace() || rule->target != model;
    return bears ? rule->keep : KeepRule();
  }

  Store& store_;
  const std::optional<RuleChange> change_;
  const bool dry_run_;
  Position at_;
  std::string end_ = "\U0010FFFF";
};

}  // namespace

absl::StatusOr<v1::SetRetentionResponse> SetRetention(
    Store& store, const v1::SetRetentionRequest& request, const Scope& scope,
    const RetentionHooks& hooks) {
  using Response = v1::SetRetentionResponse;
  TK_ASSIGN_OR_RETURN(const RuleChange change, RuleChange::Parse(request));
  RuleSweep sweep(store, change, request.dry_run());
  const auto check = [&](Transaction& txn) {
    return RefuseAmbiguousTarget(txn, request.rule().target(), scope);
  };
  if (request.dry_run()) {
    TK_RETURN_IF_ERROR(store.catalog().Read(check));
    return sweep.Run(hooks);
  }

  const auto save = [&](Transaction& txn, Response&) {
    TK_RETURN_IF_ERROR(check(txn));
    SaveRule(txn, change.target, change.keep);
    return absl::OkStatus();
  };
  TK_RETURN_IF_ERROR(
      WriteOnce<Response>(store, change.space(), request, save).status());
  TK_ASSIGN_OR_RETURN(Response report, sweep.Run(hooks));
  if (request.idempotency_key().empty()) return report;
  // The answer is known only now, so it has a second receipt, under a name that
  // no namespace can have.
  return WriteOnce<Response>(store, change.space() + "@applied", request,
                             [&](Transaction&, Response& out) {
                               out = report;
                               return absl::OkStatus();
                             });
}

absl::StatusOr<v1::ListRetentionsResponse> ListRetentions(
    Store& store, const v1::ListRetentionsRequest& request,
    const Scope& scope) {
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query([&](Transaction& txn) {
    v1::ListRetentionsResponse out;
    for (const Scope::Range& range :
         scope.Ranges(request.prefix(), request.page_token())) {
      for (const auto& [target, keep] :
           RulesIn(txn, range, limit - out.rules_size())) {
        v1::Retention& rule = *out.add_rules();
        rule.set_target(target);
        rule.set_keep_last(keep.last);
        if (keep.age == 0) continue;
        ToProto(absl::Microseconds(keep.age), rule.mutable_keep_for());
      }
    }
    out.set_next_page_token(
        EndPage(*out.mutable_rules(), limit,
                [](const v1::Retention& rule) { return rule.target(); }));
    return out;
  });
}

absl::StatusOr<uint64_t> ApplyRetention(Store& store, bool dry_run,
                                        const RetentionHooks& hooks) {
  TK_ASSIGN_OR_RETURN(const v1::SetRetentionResponse report,
                      RuleSweep(store, std::nullopt, dry_run).Run(hooks));
  return report.deleted_count();
}

}  // namespace tensorkeep
