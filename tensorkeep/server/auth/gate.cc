#include "tensorkeep/server/auth/gate.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <vector>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"

namespace tensorkeep {
namespace {

// No host name but localhost is trusted, since it could resolve to any address.
bool StaysOnThisHost(std::string_view address) {
  if (address.starts_with("unix:")) return true;
  const std::string host(address.substr(0, address.rfind(':')));
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return host == "localhost" || host == "[::1]";
}

}  // namespace

absl::Status CheckExposure(const std::string& address, const TlsOptions& tls,
                           const AuthOptions& auth) {
  if (StaysOnThisHost(address)) return absl::OkStatus();
  if (auth.tokens_file.empty() && tls.client_ca_file.empty()) {
    if (!auth.allow_unauthenticated) {
      return Error(
          Reason::kInvalidRequest,
          "whoever can reach {} could read and delete everything; give "
          "--tokens or --tls-client-ca, or else --allow-unauthenticated",
          Quote(address));
    }
    Log(LogLevel::kWarning,
        "whoever can reach {} can read and delete everything", Quote(address));
  } else if (tls.cert_file.empty()) {
    Log(LogLevel::kWarning,
        "without --tls-cert, tokens and data cross the network in the clear");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(const std::string& tokens_file,
                                                 Metrics& metrics) {
  std::unique_ptr<Gate> gate(new Gate());
  if (tokens_file.empty()) {
    gate->anyone_ = std::make_shared<Token>(
        Token{.rights = {{std::string(kEveryNamespace), Right::kAdmin}}});
    return gate;
  }
  const auto apply = [&gate = *gate,
                      tokens_file](const std::vector<std::string>& texts) {
    return About("tokens file", tokens_file, gate.Apply(texts.front()));
  };
  TK_ASSIGN_OR_RETURN(gate->reloader_,
                      StartReloading("tokens", {tokens_file}, apply, metrics));
  return gate;
}

absl::StatusOr<std::shared_ptr<const Token>> Gate::Identify(
    const Peer& peer) const {
  if (anyone_ != nullptr) return anyone_;
  if (peer.authorization.empty()) {
    return Error(Reason::kUnauthenticated, "this server needs a token");
  }
  const std::string scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(peer.authorization, scheme)) {
    return Error(Reason::kUnauthenticated,
                 "the authorization header must be 'Bearer TOKEN'");
  }
  // Looking up a hash means that timing reveals nothing of a secret.
  return Find(Digest::Of(
      Trim(std::string_view{peer.authorization}.substr(scheme.size()))));
}

absl::StatusOr<std::shared_ptr<const Token>> Gate::Find(
    const Digest& hash) const {
  if (anyone_ != nullptr) return anyone_;
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = tokens_.find(hash);
  if (found == tokens_.end()) {
    return Error(Reason::kUnauthenticated,
                 "the token is unknown, or was revoked");
  }
  if (found->second->expires <= absl::Now()) {
    return Error(Reason::kUnauthenticated, "token {} has expired",
                 Quote(found->second->name));
  }
  return found->second;
}

absl::Status Gate::Apply(std::string_view text) {
  TK_ASSIGN_OR_RETURN(const std::vector<Token> tokens, ParseTokenFile(text));
  const absl::MutexLock lock(&mutex_);
  tokens_.clear();
  for (const Token& token : tokens)
    tokens_[token.hash] = std::make_shared<Token>(token);
  return absl::OkStatus();
}

}  // namespace tensorkeep
