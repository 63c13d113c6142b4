#include "tensorkeep/client/net/secrets.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/variables.h"
#include "tensorkeep/rpc/credentials/token_file.h"

namespace tensorkeep::client {
namespace {

constexpr size_t kMaxSecretFileBytes = 4 * kMiB;

// gRPC allows 8 KiB for all headers.
constexpr size_t kMaxTokenBytes = 4096;

// Where gRPC looks, in its order. OpenSSL's own default would be that of the
// machine where a wheel was built.
constexpr std::array kSystemBundles = {
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"};

// `what` names where the text is from.
absl::StatusOr<std::string> ParseToken(std::string_view text,
                                       std::string_view what) {
  text = Trim(TextOfFile(text));
  if (text.empty()) return Error(Reason::kInvalidRequest, "{} is empty", what);
  const auto visible = [](char byte) { return byte > ' ' && byte <= '~'; };
  if (text.size() > kMaxTokenBytes || !std::ranges::all_of(text, visible)) {
    return Error(Reason::kInvalidRequest,
                 "{} must be one word of up to {} ASCII characters, as "
                 "`tensorkeep token create` prints it",
                 what, kMaxTokenBytes);
  }
  return std::string(text);
}

// Empty for the system's.
std::string AuthoritiesPath(const TlsOptions& options) {
  if (!options.ca_file.empty()) return options.ca_file;
  return std::string(
      FirstVariable({"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "SSL_CERT_FILE"}));
}

}  // namespace

absl::StatusOr<std::string> FindSystemBundle() {
  for (const char* path : kSystemBundles) {
    if (access(path, R_OK) == 0) return path;
  }
  return Error(Reason::kTlsFailure,
               "this system trusts no authorities; install ca-certificates, or "
               "give --ca-file");
}

absl::StatusOr<SslContext> TlsFiles::ToContext() const {
  TK_ASSIGN_OR_RETURN(SslContext context, NewSslContext());
  if (!system_authorities) {
    TK_RETURN_IF_ERROR(UseAuthorities(*context, authorities));
  }
  if (!chain.path.empty()) {
    TK_RETURN_IF_ERROR(UseIdentity(*context, chain, key).status());
  }
  return context;
}

bool UsesTls(const TlsOptions& options) {
  return options.enabled || !options.ca_file.empty() ||
         !options.cert_file.empty() || !options.key_file.empty() ||
         !options.server_name.empty();
}

absl::StatusOr<std::string> Secrets::Token() {
  if (options_.token_file.empty()) {
    if (options_.token.empty()) return "";
    return ParseToken(options_.token, "the token");
  }
  if (!options_.token.empty()) {
    return Error(Reason::kInvalidRequest,
                 "give a token or a token file, not both");
  }
  const absl::MutexLock lock(&mutex_);
  absl::StatusOr<std::string> token = ReadToken();
  if (token.ok()) token_ = *token;
  if (token_.empty()) return token;
  return token_;
}

absl::StatusOr<TlsFiles> Secrets::Tls() {
  const absl::MutexLock lock(&mutex_);
  absl::StatusOr<TlsFiles> files = ReadTls();
  if (files.ok()) tls_ = *files;
  if (tls_) return *tls_;
  return MakeError(Reason::kTlsFailure, MessageOf(files.status()));
}

absl::StatusOr<std::string> Secrets::ReadToken() {
  const std::string& path = options_.token_file;
  const absl::StatusOr<std::string> text = Read(path);
  if (text.ok()) return ParseToken(*text, "token file " + Quote(path));
  if (!StartsLikeSecret(Trim(path))) return text.status();
  return Error(Reason::kInvalidRequest,
               "cannot read the token file, whose path looks like a token");
}

absl::StatusOr<TlsFiles> Secrets::ReadTls() {
  const TlsOptions& tls = options_.tls;
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return Error(Reason::kTlsFailure,
                 "a client certificate needs both --cert-file and --key-file");
  }
  TlsFiles files{.authorities = {AuthoritiesPath(tls)},
                 .chain = {tls.cert_file},
                 .key = {tls.key_file}};
  for (PemFile* file : {&files.authorities, &files.chain, &files.key}) {
    if (file->path.empty()) continue;
    if (file->path.find("-----BEGIN") != std::string::npos) {
      return Error(Reason::kTlsFailure,
                   "TLS needs the paths of its files, not their contents");
    }
    TK_ASSIGN_OR_RETURN(file->text, Read(file->path));
  }
  if (files.authorities.path.empty()) {
    TK_ASSIGN_OR_RETURN(files.authorities.path, FindSystemBundle());
    files.system_authorities = true;
  }
  if (files != tls_) TK_RETURN_IF_ERROR(files.ToContext().status());
  return files;
}

absl::StatusOr<std::string> Secrets::Read(const std::string& path) {
  if (const auto found = pipes_.find(path); found != pipes_.end()) {
    return found->second;
  }
  TK_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  TK_ASSIGN_OR_RETURN(const struct stat info, file.Stat());
  if (S_ISREG(info.st_mode)) return file.ReadAll(kMaxSecretFileBytes);

  std::string text;
  std::array<char, 4096> block{};
  while (const ssize_t count = read(file.fd(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError("read", path);
    text.append(block.data(), count);
    if (text.size() > kMaxSecretFileBytes) {
      return Error(Reason::kLimitExceeded, "{} is longer than {}", Quote(path),
                   FormatBytes(kMaxSecretFileBytes));
    }
  }
  return pipes_[path] = std::move(text);
}

}  // namespace tensorkeep::client
