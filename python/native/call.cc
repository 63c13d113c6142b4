#include "python/native/call.h"

#include <unistd.h>

#include <string_view>

#include "python/native/fork.h"
#include "python/native/results.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::python {
namespace {

// Taking the GIL can cost 5 ms while another thread runs Python.
constexpr auto kHookInterval = std::chrono::milliseconds(50);

std::shared_ptr<std::atomic<bool>>& FlagOfThisThread() {
  thread_local std::shared_ptr<std::atomic<bool>> flag;
  return flag;
}

[[noreturn]] void RaiseFor(std::string_view reason, std::string_view message) {
  const nb::object error =
      nb::module_::import_("tensorkeep._errors")
          .attr("from_reason")(ToPython(reason), ToPython(message));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

// While the interpreter shuts down, Python ends any other thread that wants the
// GIL by unwinding its stack, which aborts the process inside C++. Unless it is
// released, this stops the unwinding, and the thread sleeps until the exit.
class ParkingGuard {
 public:
  ~ParkingGuard() {
    if (released_) return;
    while (true) pause();
  }
  void Release() { released_ = true; }

 private:
  bool released_ = false;
};

}  // namespace

void Raise(const absl::Status& status) {
  RaiseFor(ReasonName(ReasonOf(status)), MessageOf(status));
}

void Flag::CancelThisThread() const { FlagOfThisThread() = is_set; }

bool Flag::CancelsThisThread() {
  return FlagOfThisThread() != nullptr && *FlagOfThisThread();
}

Call::Call() {
  NoteWork();
  options_.cancelled = [this] {
    return Flag::CancelsThisThread() || Cancelled();
  };
}

Call::Call(const CallArgs& args) : Call() {
  if (ForkedAfterWork()) {
    RaiseFor("FORKED", "this call began in the parent of this process");
  }
  const auto& [timeout, progress] = args;
  if (timeout) options_.timeout = absl::Seconds(*timeout);
  if (progress) {
    progress_ = *progress;
    options_.progress = [this](client::Progress now) { Report(now); };
  }
}

void Call::TakeGil() {
  ParkingGuard guard;
  PyEval_RestoreThread(thread_);
  guard.Release();
}

template <typename Hook>
void Call::RunHook(const Hook& hook) {
  TakeGil();
  ParkingGuard guard;
  try {
    hook();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  guard.Release();
  thread_ = PyEval_SaveThread();
}

bool Call::Cancelled() {
  if (!failure_ && Clock::now() - last_signal_check_ >= kHookInterval) {
    if (gettid() == getpid()) {  // Only the main thread handles signals.
      RunHook([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    }
    last_signal_check_ = Clock::now();
  }
  return failure_ != nullptr;
}

void Call::Report(client::Progress progress) {
  const bool last = progress.done_bytes == progress.total_bytes;
  if (failure_ || (!last && Clock::now() - last_report_ < kHookInterval))
    return;
  RunHook([&] { progress_(progress.done_bytes, progress.total_bytes); });
  last_report_ = Clock::now();
}

}  // namespace tensorkeep::python
