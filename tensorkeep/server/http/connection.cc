#include "tensorkeep/server/http/connection.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "boost/beast/http/buffer_body.hpp"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/status.hpp"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::http {
namespace {

namespace beast = boost::beast;

constexpr size_t kBodyBufferBytes = 256 * kKiB;
// A body that its handler left is read if it is this short, to keep the
// connection.
constexpr size_t kMaxSkippedBytes = 64 * kKiB;
constexpr absl::Duration kLinger = absl::Seconds(2);

std::string_view ViewOf(beast::string_view text) {
  return {text.data(), text.size()};
}

std::string HeaderText(std::string_view value) {
  std::string text;
  for (const char c : value) {
    if (absl::ascii_isprint(c)) {
      text += c;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    }
  }
  return text;
}

// What has been received, and not yet parsed.
class Inbox {
 public:
  explicit Inbox(Socket& socket) : socket_(socket) {}

  std::string_view bytes() const {
    return {room_.data() + start_, end_ - start_};
  }
  void Consume(size_t count) { start_ += count; }

  // Only a body is worth a large buffer, and an idle connection is not.
  void Resize(size_t size) {
    std::string room(bytes());
    end_ = room.size();
    start_ = 0;
    room.resize(std::max(size, end_));
    room_.swap(room);
  }
  size_t size() const { return room_.size(); }

  absl::Status Receive(absl::Duration timeout) {
    end_ -= start_;
    std::memmove(room_.data(), room_.data() + start_, end_);
    start_ = 0;
    if (end_ == room_.size())
      return Error(Reason::kLimitExceeded, "a line of the request is too long");
    TK_ASSIGN_OR_RETURN(const size_t count,
                        socket_.Read(std::span(room_).subspan(end_), timeout));
    end_ += count;
    return absl::OkStatus();
  }

 private:
  Socket& socket_;
  std::string room_ = std::string(kMaxHeadBytes + 1, '\0');
  size_t start_ = 0;
  size_t end_ = 0;
};

class SocketExchange final : public Exchange {
 public:
  SocketExchange(Socket& socket, Inbox& inbox, const Timeouts& timeouts)
      : socket_(socket), inbox_(inbox), timeouts_(timeouts) {
    parser_.header_limit(kMaxHeadBytes);
    parser_.body_limit(std::numeric_limits<uint64_t>::max());
  }

  absl::Status ReadHead(const Peer& peer) {
    for (const Stopwatch reading; !parser_.is_header_done();)
      TK_RETURN_IF_ERROR(Parse(timeouts_.head - reading.elapsed()));
    const auto& head = parser_.get();
    request_.method = ViewOf(head.method_string());
    request_.SetTarget(ViewOf(head.target()));
    for (const auto& field : head) {
      request_.headers.emplace(AsciiLower(ViewOf(field.name_string())),
                               ViewOf(field.value()));
    }
    if (!parser_.chunked())
      request_.body_size = parser_.content_length().value_or(0);
    // A proxy in front of us might take the body to end elsewhere.
    if (request_.headers.contains("transfer-encoding") && !parser_.chunked())
      return Error(Reason::kInvalidRequest, "the body's encoding is unknown");
    request_.tls = socket_.has_tls();
    request_.peer = peer;
    request_.peer.authorization = request_.Header("authorization");
    awaits_go_ahead_ = AsciiLower(request_.Header("expect")) == "100-continue";
    keep_alive_ = head.version() == 11 && parser_.keep_alive();
    return absl::OkStatus();
  }

  // Whether another request may follow on the connection.
  bool ended_cleanly() const { return begun_ && unsent_ == 0 && keep_alive_; }

  const Request& request() const override { return request_; }

  absl::StatusOr<std::string_view> ReadSome() override {
    return ReadWithin(timeouts_.stall);
  }

  absl::StatusOr<std::string> ReadAll(size_t max_bytes) override {
    return ReadAllWithin(max_bytes, timeouts_.stall);
  }

  absl::Status Begin(int status, const Headers& headers,
                     uint64_t size) override {
    // Waiting for an unwanted body would let a stranger keep its admission.
    if (!parser_.is_done()) {
      keep_alive_ = keep_alive_ && !awaits_go_ahead_ &&
                    ReadAllWithin(kMaxSkippedBytes, absl::ZeroDuration()).ok();
    }
    head_ = fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\n", status,
                        ViewOf(beast::http::obsolete_reason(
                            beast::http::int_to_status(status))),
                        size);
    for (const auto& [name, value] : headers)
      head_ += fmt::format("{}: {}\r\n", name, HeaderText(value));
    head_ += keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n";
    begun_ = true;
    unsent_ = request_.method == "HEAD" ? 0 : size;
    // Otherwise the head leaves with the start of the body.
    return unsent_ == 0 ? Send({}) : absl::OkStatus();
  }

  absl::Status Write(std::span<const std::string_view> bytes) override {
    if (request_.method == "HEAD") return absl::OkStatus();
    uint64_t size = 0;
    for (const std::string_view part : bytes) size += part.size();
    if (size > unsent_)
      return absl::InternalError("an answer is longer than it said");
    TK_RETURN_IF_ERROR(Send(bytes));
    unsent_ -= size;
    return absl::OkStatus();
  }

  absl::Status CheckPeer() const override { return socket_.CheckPeer(); }

 private:
  // Takes one step, after receiving more if that is needed.
  absl::Status Parse(absl::Duration timeout) {
    beast::error_code error = beast::http::error::need_more;
    if (const std::string_view bytes = inbox_.bytes(); !bytes.empty()) {
      inbox_.Consume(
          parser_.put(boost::asio::buffer(bytes.data(), bytes.size()), error));
    }
    if (!error || error == beast::http::error::need_buffer)
      return absl::OkStatus();
    absl::Status status;
    if (error == beast::http::error::need_more) {
      status = inbox_.Receive(timeout);
    } else if (error == beast::http::error::header_limit) {
      status = Error(Reason::kLimitExceeded,
                     "the head of the request is above the limit of {}",
                     FormatBytes(kMaxHeadBytes));
    } else {
      status = Error(Reason::kInvalidRequest, "this is not valid HTTP/1.1: {}",
                     error.message());
    }
    keep_alive_ = keep_alive_ && status.ok();
    return status;
  }

  absl::StatusOr<std::string> ReadAllWithin(size_t max_bytes,
                                            absl::Duration timeout) {
    std::string body;
    for (const Stopwatch reading;
         std::max<uint64_t>(body.size(), request_.body_size.value_or(0)) <=
         max_bytes;) {
      TK_ASSIGN_OR_RETURN(const std::string_view some,
                          ReadWithin(timeout - reading.elapsed()));
      if (some.empty()) return body;
      body += some;
    }
    return Error(Reason::kLimitExceeded,
                 "the body of this request is above its limit of {}",
                 FormatBytes(max_bytes));
  }

  absl::StatusOr<std::string_view> ReadWithin(absl::Duration timeout) {
    if (parser_.is_done()) return std::string_view();
    if (std::exchange(awaits_go_ahead_, false)) {
      const std::string_view line = "HTTP/1.1 100 Continue\r\n\r\n";
      TK_RETURN_IF_ERROR(Send({&line, 1}));
    }
    if (body_.empty()) {
      body_.resize(std::min(request_.body_size.value_or(kBodyBufferBytes),
                            kBodyBufferBytes));
      if (body_.size() > inbox_.size()) inbox_.Resize(body_.size());
    }
    auto& room = parser_.get().body();
    room.data = body_.data();
    room.size = body_.size();
    for (const Stopwatch reading;
         room.size == body_.size() && !parser_.is_done();)
      TK_RETURN_IF_ERROR(Parse(timeout - reading.elapsed()));
    return std::string_view(body_.data(), body_.size() - room.size);
  }

  absl::Status Send(std::span<const std::string_view> bytes) {
    const std::string head = std::exchange(head_, {});
    std::vector<std::string_view> parts = {head};
    parts.insert(parts.end(), bytes.begin(), bytes.end());
    absl::Status status = socket_.Write(parts, timeouts_.stall);
    keep_alive_ = keep_alive_ && status.ok();
    return status;
  }

  Socket& socket_;
  Inbox& inbox_;
  const Timeouts& timeouts_;
  beast::http::request_parser<beast::http::buffer_body> parser_;
  Request request_;
  std::string body_;  // What ReadSome returns.
  bool awaits_go_ahead_ = false;
  bool keep_alive_ = false;
  bool begun_ = false;
  std::string head_;  // Of the answer, until it is sent.
  uint64_t unsent_ = 0;
};

void RefuseHead(const absl::Status& failure, Exchange& exchange) {
  int status = 400;
  if (ReasonOf(failure) == Reason::kLimitExceeded) status = 431;
  if (ReasonOf(failure) == Reason::kDeadlineExceeded) status = 408;
  exchange
      .Respond(status, {{"Content-Type", "text/plain"}},
               MessageOf(failure) + '\n')
      .IgnoreError();
}

}  // namespace

void ServeRequests(Socket& socket, const Timeouts& timeouts,
                   const Handler& handler,
                   absl::FunctionRef<bool(bool busy)> set_busy) {
  const Peer peer = socket.peer();
  Inbox inbox(socket);
  for (absl::Duration wait = timeouts.head;; wait = timeouts.idle) {
    if (inbox.bytes().empty() && !inbox.Receive(wait).ok()) return;
    SocketExchange exchange(socket, inbox, timeouts);
    if (const absl::Status head = exchange.ReadHead(peer); !head.ok()) {
      RefuseHead(head, exchange);
      break;
    }
    if (!set_busy(true)) return;
    handler(exchange);
    if (!set_busy(false) || !exchange.ended_cleanly()) break;
    if (inbox.size() > kMaxHeadBytes + 1) inbox.Resize(kMaxHeadBytes + 1);
  }
  socket.Finish(kLinger);
}

}  // namespace tensorkeep::http
