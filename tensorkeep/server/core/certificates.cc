#include "tensorkeep/server/core/certificates.h"

#include <functional>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"

namespace tensorkeep {

absl::StatusOr<std::unique_ptr<Certificates>> Certificates::Load(
    const TlsOptions& options, Metrics& metrics) {
  if (options.cert_file.empty()) return nullptr;
  std::unique_ptr<Certificates> loaded(new Certificates(options, metrics));
  std::vector<std::string> paths = {options.cert_file, options.key_file};
  if (!options.client_ca_file.empty()) paths.push_back(options.client_ca_file);
  TK_ASSIGN_OR_RETURN(
      loaded->reloader_,
      StartReloading("certificate", paths,
                     std::bind_front(&Certificates::Apply, loaded.get()),
                     metrics));
  return loaded;
}

std::shared_ptr<const Certificates::Loaded> Certificates::current() const {
  const absl::ReaderMutexLock lock(&mutex_);
  return current_;
}

absl::Status Certificates::Apply(const std::vector<std::string>& texts) {
  Loaded loaded{.chain = texts[0], .key = texts[1]};
  TK_ASSIGN_OR_RETURN(loaded.context, NewSslContext());
  SSL_CTX* const context = loaded.context.get();
  TK_ASSIGN_OR_RETURN(const Validity validity,
                      UseIdentity(*context, {options_.cert_file, loaded.chain},
                                  {options_.key_file, loaded.key}));
  if (!options_.client_ca_file.empty()) {
    loaded.authorities = texts[2];
    TK_RETURN_IF_ERROR(UseAuthorities(
        *context, {options_.client_ca_file, loaded.authorities}));
    SSL_CTX_set_verify(
        context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // A resumed session would not have its certificate checked again.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);

  if (validity.from > absl::Now()) {
    const std::string problem =
        fmt::format("{} is not valid until {}", Quote(options_.cert_file),
                    FormatValidity(validity.from));
    // Keep serving the old one. With no old one, assume that our clock lags.
    if (current() != nullptr) return MakeError(Reason::kTlsFailure, problem);
    LogLine(LogLevel::kWarning, problem);
  }
  metrics_.CertificateExpires(validity.until);
  const absl::MutexLock lock(&mutex_);
  current_ = std::make_shared<const Loaded>(std::move(loaded));
  return absl::OkStatus();
}

}  // namespace tensorkeep
