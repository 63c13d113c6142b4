// The interface between front ends and handlers. Handlers know no transport,
// and run on one thread at a time for each call. They may block, except while
// opening a Consumer.

#ifndef TENSORKEEP_SERVER_CORE_METHOD_H_
#define TENSORKEEP_SERVER_CORE_METHOD_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/rpc/pieces.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/model/scope.h"
#include "tensorkeep/tensor/reason.h"

namespace tensorkeep {

// Each lane has threads of its own, so that no kind of call starves another.
enum class Lane : uint8_t {
  kRead,         // Small reads.
  kWrite,        // Small writes, which wait for a shared sync.
  kStream,       // One step of a stream.
  kCommit,       // Waiting for commits.
  kPlace,        // Pins and attaches, which wait for loads.
  kMaintenance,  // Scans.
  kHealth,       // Probes and their watches.
  kWatch,        // Watches of models, which are many and mostly idle.
};

// Produces the messages of a streamed response.
class Producer {
 public:
  enum class Step : uint8_t {
    kMore,
    kLast,
    kIdle,  // There is no message yet: ask again after idle_time().
  };

  virtual ~Producer() = default;

  // Fills the next message, which starts empty.
  virtual absl::StatusOr<Step> Next(google::protobuf::Message& head,
                                    std::vector<OutPiece>& pieces) = 0;

  // After kIdle: how long to sleep, unless CallContext::wake comes first. It
  // must not block.
  virtual absl::Duration idle_time() const { return absl::Milliseconds(250); }
};

// Consumes the messages of a streamed request.
class Consumer {
 public:
  virtual ~Consumer() = default;

  virtual absl::Status Take(const google::protobuf::Message& head,
                            std::span<const InPiece> pieces) = 0;

  // Called once, even if the stream broke, which looks like a normal close.
  virtual absl::Status Finish() = 0;

  // Called after Finish. Fills the response, which starts empty.
  virtual void Answer(google::protobuf::Message& /*response*/) const {}
};

using ProducerOr = absl::StatusOr<std::unique_ptr<Producer>>;
using ConsumerOr = absl::StatusOr<std::unique_ptr<Consumer>>;

// What a front end knows of a caller.
struct Peer {
  std::string address;
  std::string certificate;    // The name in its verified certificate, if any.
  std::string authorization;  // The header's value, which is secret.
};

// Ends the sleep of a call whose producer is idle, or else its next one. It may
// be called on any thread, and does not block.
using WakeCall = std::function<void()>;

// What a handler knows of its call. It lives as long as the call.
struct CallContext {
  Peer peer;
  std::string request_id;

  // Fails once the caller has gone, but only in the lanes from kCommit on.
  CancelCheck cancel_check;

  WakeCall wake;

  // The namespaces that a list may show the caller.
  Scope scope = Scope::Of({});

  // Set once it is authorized.
  Caller caller;
};

// The messages have the types that the service's descriptor gives them.
struct Method {
  using Unary = std::function<absl::Status(
      const google::protobuf::Message& request,
      google::protobuf::Message& response, CallContext&)>;
  using Produce = std::function<ProducerOr(
      const google::protobuf::Message& request, CallContext&)>;
  using Consume = std::function<ConsumerOr(CallContext&)>;

  template <typename Shape>
  bool is() const {
    return std::holds_alternative<Shape>(handler);
  }

  Lane lane = Lane::kStream;
  std::variant<Unary, Produce, Consume> handler;

  // Authenticates the caller, before its request is read or admitted. It must
  // not block. Empty if the method needs no token.
  std::function<absl::Status(const CallContext&)> identify = nullptr;

  // For a unary read: a first try, on the thread that moves the messages, which
  // saves two hand-offs. It must not block. If it fails, it must leave the
  // response empty, and the handler runs as usual. May be empty.
  Unary at_once = nullptr;
};

// Returns kInterrupted if `stopping`, which ends long work at shutdown.
inline absl::Status CheckRunning(bool stopping) {
  return stopping ? MakeError(Reason::kInterrupted, "the server is stopping")
                  : absl::OkStatus();
}

// Keyed by the method's name, such as "Put".
using Methods = std::map<std::string, Method>;

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_METHOD_H_
