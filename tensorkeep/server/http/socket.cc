#include "tensorkeep/server/http/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep::http {
namespace {

absl::Status Broken() {
  return Error(Reason::kCancelled, "the client closed the connection");
}

std::string TextOf(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

// As gRPC names it: by its first alternative name, or else its common name.
std::string NameIn(const X509& certificate) {
  const OpenSslPtr<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(
          &certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const void* const value =
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type);
    if (type == GEN_DNS || type == GEN_URI || type == GEN_EMAIL)
      return TextOf(static_cast<const ASN1_STRING*>(value));
  }
  const X509_NAME* const subject = X509_get_subject_name(&certificate);
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0) return "";
  return TextOf(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
}

}  // namespace

absl::Status Socket::StartTls(SSL_CTX& context, absl::Duration timeout) {
  tls_.reset(SSL_new(&context));
  if (tls_ == nullptr || SSL_set_fd(tls_.get(), fd_) != 1)
    return MakeError(Reason::kTlsFailure, TakeSslError());
  SSL_set_read_ahead(tls_.get(), 1);
  SSL_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  return RunTls([&] { return SSL_accept(tls_.get()); }, timeout).status();
}

Peer Socket::peer() const {
  Peer peer;
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(fd_, address, &size) == 0 &&
      getnameinfo(address, size, host.data(), host.size(), port.data(),
                  port.size(), NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
    peer.address = storage.ss_family == AF_INET6
                       ? fmt::format("ipv6:[{}]:{}", host.data(), port.data())
                       : fmt::format("ipv4:{}:{}", host.data(), port.data());
  }
  if (const X509* certificate =
          has_tls() ? SSL_get0_peer_certificate(tls_.get()) : nullptr) {
    peer.certificate = NameIn(*certificate);
  }
  return peer;
}

absl::StatusOr<size_t> Socket::Read(std::span<char> out,
                                    absl::Duration timeout) {
  if (has_tls()) {
    return RunTls(
        [&] {
          return SSL_read(tls_.get(), out.data(), static_cast<int>(out.size()));
        },
        timeout);
  }
  while (true) {
    const ssize_t count = recv(fd_, out.data(), out.size(), 0);
    if (count > 0) return count;
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) return Broken();
    TK_RETURN_IF_ERROR(Await(POLLIN, timeout));
  }
}

absl::Status Socket::Write(std::span<const std::string_view> bytes,
                           absl::Duration timeout) {
  if (has_tls()) return WriteTls(bytes, timeout);
  std::vector<iovec> parts;
  for (const std::string_view part : bytes) {
    if (!part.empty())
      parts.push_back({const_cast<char*>(part.data()), part.size()});
  }
  for (std::span rest(parts); !rest.empty();) {
    const msghdr message{.msg_iov = rest.data(),
                         .msg_iovlen = std::min<size_t>(rest.size(), IOV_MAX)};
    const ssize_t count = sendmsg(fd_, &message, MSG_NOSIGNAL);
    if (count < 0) {
      if (errno != EAGAIN && errno != EINTR) return Broken();
      TK_RETURN_IF_ERROR(Await(POLLOUT, timeout));
      continue;
    }
    auto sent = static_cast<size_t>(count);
    for (; !rest.empty() && sent >= rest.front().iov_len;
         rest = rest.subspan(1))
      sent -= rest.front().iov_len;
    if (sent == 0) continue;
    rest.front() = {static_cast<char*>(rest.front().iov_base) + sent,
                    rest.front().iov_len - sent};
  }
  return absl::OkStatus();
}

absl::Status Socket::WriteTls(std::span<const std::string_view> bytes,
                              absl::Duration timeout) {
  // Each record is a write of its own, and would otherwise leave alone.
  const auto cork = [&](int on) {
    setsockopt(fd_, IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
  };
  cork(1);
  const absl::Cleanup uncork = [&] { cork(0); };
  for (std::string_view part : bytes) {
    while (!part.empty()) {
      const int size = static_cast<int>(std::min(part.size(), kMiB));
      TK_ASSIGN_OR_RETURN(
          const int count,
          RunTls([&] { return SSL_write(tls_.get(), part.data(), size); },
                 timeout));
      part.remove_prefix(count);
    }
  }
  return absl::OkStatus();
}

absl::Status Socket::CheckPeer() const {
  pollfd state{fd_, POLLRDHUP};
  return poll(&state, 1, 0) > 0 ? Broken() : absl::OkStatus();
}

void Socket::Finish(absl::Duration linger) {
  if (has_tls()) SSL_shutdown(tls_.get());
  ERR_clear_error();
  shutdown(fd_, SHUT_WR);
  const Stopwatch lingering;
  // MSG_TRUNC discards what it reads.
  while (lingering.elapsed() < linger &&
         Await(POLLIN, linger - lingering.elapsed()).ok() &&
         recv(fd_, nullptr, kMiB, MSG_TRUNC) > 0) {
  }
}

absl::Status Socket::Await(int events, absl::Duration timeout) const {
  pollfd state{fd_, static_cast<int16_t>(events)};
  const int64_t milliseconds =
      std::clamp<int64_t>(absl::ToInt64Milliseconds(timeout), 0, INT_MAX);
  if (poll(&state, 1, static_cast<int>(milliseconds)) != 0)
    return absl::OkStatus();
  return Error(Reason::kDeadlineExceeded,
               "the client is too slow (--stall-timeout)");
}

absl::StatusOr<int> Socket::RunTls(absl::FunctionRef<int()> call,
                                   absl::Duration timeout) {
  for (const Stopwatch waiting;;) {
    const int result = call();
    if (result > 0) return result;
    const int error = SSL_get_error(tls_.get(), result);
    ERR_clear_error();
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
      return Broken();
    TK_RETURN_IF_ERROR(Await(error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                             timeout - waiting.elapsed()));
  }
}

}  // namespace tensorkeep::http
