// The methods of Client for quotas, retention and protected tags.

#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/ask.h"

namespace tensorkeep::client {
namespace {

absl::StatusOr<Pruned> ChangeRetention(Connection& connection,
                                       const Retention& rule, bool clear,
                                       const RetentionOptions& options) {
  v1::SetRetentionRequest request;
  *request.mutable_rule() = ProtoOf(rule);
  request.set_clear(clear);
  request.set_dry_run(options.dry_run);
  if (!options.dry_run) request.set_idempotency_key(NewIdempotencyKey());
  return AskFor<Pruned, v1::SetRetentionResponse>(
      connection, options.call, "SetRetention", request, Pace::kSlow);
}

absl::StatusOr<Protection> ChangeProtection(Connection& connection,
                                            const Protection& rule, bool clear,
                                            const CallOptions& call) {
  v1::SetProtectionRequest request;
  v1::Protection& proto = *request.mutable_rule();
  proto.set_target(rule.target);
  proto.set_tag(rule.tag);
  proto.mutable_movers()->Add(rule.movers.begin(), rule.movers.end());
  proto.set_require_finite(rule.require_finite);
  request.set_clear(clear);
  request.set_idempotency_key(NewIdempotencyKey());
  return AskFor<Protection>(connection, call, "SetProtection", request,
                            &v1::SetProtectionResponse::rule);
}

}  // namespace

absl::StatusOr<Usage> Client::SetQuota(std::string_view space,
                                       std::optional<uint64_t> bytes,
                                       const CallOptions& call) const {
  v1::SetQuotaRequest request;
  request.set_namespace_(std::string(space));
  if (bytes == kUnlimited) {
    request.set_unlimited(true);
  } else if (bytes) {
    request.set_size(*bytes);
  }
  request.set_idempotency_key(NewIdempotencyKey());
  return AskFor<Usage>(*connection_, call, "SetQuota", request,
                       &v1::SetQuotaResponse::usage);
}

absl::StatusOr<Pruned> Client::SetRetention(
    const Retention& rule, const RetentionOptions& options) const {
  return ChangeRetention(*connection_, rule, /*clear=*/false, options);
}

absl::StatusOr<Pruned> Client::ClearRetention(
    std::string_view target, const RetentionOptions& options) const {
  return ChangeRetention(*connection_, {.target = std::string(target)},
                         /*clear=*/true, options);
}

absl::StatusOr<std::vector<Retention>> Client::ListRetentions(
    std::string_view prefix, const CallOptions& call) const {
  v1::ListRetentionsRequest request;
  request.set_prefix(std::string(prefix));
  return AllPages<Retention>(*connection_, call, "ListRetentions", request,
                             &v1::ListRetentionsResponse::rules);
}

absl::StatusOr<Protection> Client::Protect(const Protection& rule,
                                           const CallOptions& call) const {
  return ChangeProtection(*connection_, rule, /*clear=*/false, call);
}

absl::StatusOr<Protection> Client::Unprotect(std::string_view target,
                                             std::string_view tag,
                                             const CallOptions& call) const {
  return ChangeProtection(*connection_, {std::string(target), std::string(tag)},
                          /*clear=*/true, call);
}

absl::StatusOr<std::vector<Protection>> Client::ListProtections(
    std::string_view prefix, const CallOptions& call) const {
  v1::ListProtectionsRequest request;
  request.set_prefix(std::string(prefix));
  return AllPages<Protection>(*connection_, call, "ListProtections", request,
                              &v1::ListProtectionsResponse::rules);
}

}  // namespace tensorkeep::client
