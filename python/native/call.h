// Running the C++ client from Python: the GIL, signals, progress and errors.
// Everything here needs the GIL, and reports failure by throwing.

#ifndef TENSORKEEP_PYTHON_NATIVE_CALL_H_
#define TENSORKEEP_PYTHON_NATIVE_CALL_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorkeep/client/options.h"

namespace tensorkeep::python {

namespace nb = nanobind;

// Raises the exception of tensorkeep._errors that stands for `status`.
[[noreturn]] void Raise(const absl::Status& status);

inline void OkOrRaise(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

inline std::string StringOf(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

// A timeout in seconds, and a callable that takes the bytes done and the total.
using CallArgs = std::pair<std::optional<double>, std::optional<nb::callable>>;

// Lets one thread end the calls of another.
struct Flag {
  // From now on, the calls that this thread makes are cancelled once it is set.
  void CancelThisThread() const;
  static bool CancelsThisThread();

  std::shared_ptr<std::atomic<bool>> is_set =
      std::make_shared<std::atomic<bool>>(false);
};

// One call, made without the GIL. It stays on the thread that created it.
class Call {
 public:
  // For work with memory alone.
  Call();

  // For work with a client. Raises ForkError where none can be done.
  explicit Call(const CallArgs& args);

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // `work` takes the CallOptions, returns a Status or a StatusOr, and must not
  // touch Python. An exception from a signal handler or from the progress hook
  // cancels it, and is raised in place of its result.
  template <typename Work>
  auto Run(const Work& work) {
    std::invoke_result_t<Work, const client::CallOptions&> result;
    thread_ = PyEval_SaveThread();
    try {
      result = work(options_);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    TakeGil();
    if (failure_) std::rethrow_exception(failure_);
    if constexpr (std::is_same_v<decltype(result), absl::Status>) {
      OkOrRaise(result);
    } else {
      return ValueOrRaise(std::move(result));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void TakeGil();
  bool Cancelled();
  void Report(client::Progress progress);

  template <typename Hook>
  void RunHook(const Hook& hook);

  client::CallOptions options_;
  nb::handle progress_;
  PyThreadState* thread_ = nullptr;
  std::exception_ptr failure_;
  Clock::time_point last_signal_check_ = Clock::now();
  Clock::time_point last_report_;
};

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_PYTHON_NATIVE_CALL_H_
