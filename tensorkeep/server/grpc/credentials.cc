#include "tensorkeep/server/grpc/credentials.h"

#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "grpc/grpc.h"
#include "grpc/grpc_security.h"
#include "grpcpp/security/server_credentials.h"

namespace tensorkeep {
namespace {

// Since the release that added this header, the constructor takes credentials
// of the C API. We make ours later, in AddPortToServer.
struct EmptyCredentials : grpc::ServerCredentials {
#if __has_include("grpc/credentials.h")
  EmptyCredentials() : ServerCredentials(nullptr) {}
#endif
};

// gRPC's C++ API reloads only by watching the files itself, and then serves
// whatever it finds in them. Its C API asks us before each handshake.
class ReloadingCredentials final : public EmptyCredentials {
 public:
  explicit ReloadingCredentials(const Certificates& certificates)
      : certificates_(certificates) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {
  }

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* credentials, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadingCredentials*>(credentials);
    const absl::MutexLock lock(&self.mutex_);
    const auto current = self.certificates_.current();
    if (std::exchange(self.fetched_, current) == current)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    // gRPC asserts that it has authorities, even if it checks no client.
    const std::string& authorities =
        current->authorities.empty() ? current->chain : current->authorities;
    const grpc_ssl_pem_key_cert_pair pair{current->key.c_str(),
                                          current->chain.c_str()};
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(),
                                                        &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  int AddPortToServer(const std::string& address,
                      grpc_server* server) override {
    const auto request =
        certificates_.current()->authorities.empty()
            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* const credentials =
        grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                request, Fetch, this));
    const int port =
        grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  const Certificates& certificates_;
  absl::Mutex mutex_;
  std::shared_ptr<const Certificates::Loaded> fetched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> GrpcCredentials(
    const Certificates* certificates) {
  if (certificates == nullptr) return grpc::InsecureServerCredentials();
  return std::make_shared<ReloadingCredentials>(*certificates);
}

}  // namespace tensorkeep
