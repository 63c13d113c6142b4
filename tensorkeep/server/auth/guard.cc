#include "tensorkeep/server/auth/guard.h"

#include <memory>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/auth/audit.h"
#include "tensorkeep/server/core/logging.h"

namespace tensorkeep {
namespace {

using google::protobuf::Message;

Scope ScopeOf(const Token& token, Right right) {
  if (token.RightOn(kEveryNamespace) >= right) return Scope::All();
  Scope::Namespaces spaces;
  for (const auto& [space, granted] : token.rights) {
    if (granted >= right) spaces.insert(space);
  }
  return Scope::Of(std::move(spaces));
}

// Authenticates and authorizes the calls of one method.
struct Door {
  absl::StatusOr<std::shared_ptr<const Token>> Identify(
      const CallContext& context) const {
    auto token = gate.Identify(context.peer);
    if (!token.ok()) LogRefusal(token.status());
    return token;
  }

  absl::Status Check(Access& access, const Message& request) const {
    absl::Status status = rule.check(access, request);
    if (ReasonOf(status) == Reason::kPermissionDenied) LogRefusal(status);
    return status;
  }

  // Checks a request of one message, and sets the caller's scope.
  absl::StatusOr<std::shared_ptr<const Token>> Admit(
      const Message& request, CallContext& context) const {
    TK_ASSIGN_OR_RETURN(std::shared_ptr<const Token> token, Identify(context));
    Access access(store, *token);
    TK_RETURN_IF_ERROR(Check(access, request));
    context.scope = ScopeOf(*token, rule.to_see);
    context.caller = {token->name, ScopeOf(*token, Right::kAdmin)};
    return token;
  }

  Store& store;
  const Gate& gate;
  Rule rule;
};

class GuardedConsumer final : public Consumer {
 public:
  GuardedConsumer(const Door& door, std::shared_ptr<const Token> token,
                  std::unique_ptr<Consumer> inner)
      : door_(door),
        token_(std::move(token)),
        access_(door.store, *token_),
        inner_(std::move(inner)) {}

  absl::Status Take(const Message& head,
                    std::span<const InPiece> pieces) override {
    TK_RETURN_IF_ERROR(door_.Check(access_, head));
    return inner_->Take(head, pieces);
  }

  absl::Status Finish() override { return inner_->Finish(); }
  void Answer(Message& response) const override { inner_->Answer(response); }

 private:
  const Door& door_;
  const std::shared_ptr<const Token> token_;
  Access access_;
  const std::unique_ptr<Consumer> inner_;
};

// Checks the caller again for each message, since its token may be revoked.
class GuardedProducer final : public Producer {
 public:
  GuardedProducer(const Door& door, const Message& request,
                  CallContext& context, std::unique_ptr<Producer> inner)
      : door_(door),
        request_(request.New()),
        context_(context),
        inner_(std::move(inner)) {
    request_->CopyFrom(request);
    request_->DiscardUnknownFields();
  }

  absl::StatusOr<Step> Next(Message& head,
                            std::vector<OutPiece>& pieces) override {
    TK_ASSIGN_OR_RETURN(const Step step, inner_->Next(head, pieces));
    if (step != Step::kIdle) {
      TK_RETURN_IF_ERROR(door_.Admit(*request_, context_).status());
    }
    return step;
  }

  absl::Duration idle_time() const override { return inner_->idle_time(); }

 private:
  const Door& door_;
  const std::unique_ptr<Message> request_;
  CallContext& context_;
  const std::unique_ptr<Producer> inner_;
};

Method::Unary Behind(const Door& door, const Method::Unary& handler) {
  return [door, handler](const Message& request, Message& response,
                         CallContext& context) {
    TK_ASSIGN_OR_RETURN(const auto token, door.Admit(request, context));
    const LogFields fields = {{"token", token->name}};
    absl::Status status = handler(request, response, context);
    Audit(request, response, status);
    return status;
  };
}

// It logs no refusal, since the handler that runs next will.
Method::Unary QuietlyBehind(const Door& door, const Method::Unary& at_once) {
  return [door, at_once](const Message& request, Message& response,
                         CallContext& context) {
    TK_ASSIGN_OR_RETURN(const auto token, door.gate.Identify(context.peer));
    Access access(door.store, *token);
    TK_RETURN_IF_ERROR(door.rule.check(access, request));
    return at_once(request, response, context);
  };
}

Method::Produce Behind(const Door& door, const Method::Produce& handler) {
  return [door, handler](const Message& request,
                         CallContext& context) -> ProducerOr {
    TK_RETURN_IF_ERROR(door.Admit(request, context).status());
    TK_ASSIGN_OR_RETURN(auto inner, handler(request, context));
    if (!door.rule.endless) return inner;
    return std::make_unique<GuardedProducer>(door, request, context,
                                             std::move(inner));
  };
}

Method::Consume Behind(const Door& door, const Method::Consume& handler) {
  return [door, handler](CallContext& context) -> ConsumerOr {
    TK_ASSIGN_OR_RETURN(auto token, door.Identify(context));
    TK_ASSIGN_OR_RETURN(auto inner, handler(context));
    return std::make_unique<GuardedConsumer>(door, std::move(token),
                                             std::move(inner));
  };
}

}  // namespace

// Has two throttles, so that strangers cannot crowd out known callers' lines.
void LogRefusal(const absl::Status& status) {
  static LogThrottle strangers;
  static LogThrottle known;
  (absl::IsUnauthenticated(status) ? strangers : known)
      .Warn("refused: " + MessageOf(status));
}

Methods Guard(const Methods& methods, const Rules& rules, Store& store,
              const Gate& gate) {
  Methods guarded;
  for (const auto& [name, rule] : rules) {
    const auto found = methods.find(name);
    if (found == methods.end()) continue;
    const Door door{store, gate, rule};
    Method& method = guarded[name];
    method.lane = found->second.lane;
    method.identify = [door](const CallContext& context) {
      return door.Identify(context).status();
    };
    if (found->second.at_once)
      method.at_once = QuietlyBehind(door, found->second.at_once);
    std::visit(
        [&](const auto& handler) { method.handler = Behind(door, handler); },
        found->second.handler);
  }
  return guarded;
}

}  // namespace tensorkeep
