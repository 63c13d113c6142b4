#include <malloc.h>
#include <openssl/crypto.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <variant>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/grpc/library_logs.h"
#include "tensorkeep/server/recover.h"
#include "tensorkeep/server/server.h"

namespace tensorkeep {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread has started yet.
void PrepareProcess() {
  // By default glibc maps and unmaps each of gRPC's buffers, and faulting their
  // pages in again halves the throughput.
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);

  // Debian's Abseil is built to record the order of all locks, at some cost.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  // Raise the limit on descriptors, since each client opens a few connections.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Ignored, these two become errors of the system calls that cause them.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));

  RouteLibraryLogs();
}
// NOLINTEND(concurrency-mt-unsafe)

// Waits for one of `signals` or, unless it is 0, the end of process `parent`.
void AwaitStop(const sigset_t& signals, int parent) {
  // PR_SET_PDEATHSIG would fire when the thread that started us ends.
  constexpr timespec kCheckInterval{.tv_nsec = 100'000'000};
  const timespec* timeout = parent == 0 ? nullptr : &kCheckInterval;
  while (parent == 0 || getppid() == parent) {
    if (sigtimedwait(&signals, nullptr, timeout) > 0) return;
  }
  Log(LogLevel::kInfo, "the parent process is no longer {}", parent);
}

int ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return 0;
  fmt::print(stderr, "tensorkeep-server: {}\n", Printable(MessageOf(status)));
  return 1;
}

int Main(int argc, const char* const* argv) {
  // At exit OpenSSL would free its state while gRPC's threads still use it.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

  const std::variant<ServerOptions, int> flags = ParseServerFlags(argc, argv);
  const auto* options = std::get_if<ServerOptions>(&flags);
  if (options == nullptr) return *std::get_if<int>(&flags);
  if (options->recover) {
    PrepareProcess();
    return ExitCodeOf(RunRecovery(*options));
  }

  // Blocked before any thread starts, so that only AwaitStop takes them.
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);
  SetUpLogging(options->log);
  PrepareProcess();

  const absl::Status status =
      RunServer(*options, [&](const Addresses& addresses) {
        // Unlike fmt::print, this does not throw if nobody reads it.
        std::string lines = fmt::format("listening on {}\n", addresses.api);
        if (!addresses.metrics.empty()) {
          lines += fmt::format("metrics on {}\n", addresses.metrics);
        }
        if (!addresses.http.empty())
          lines += fmt::format("hub on {}\n", addresses.http);
        static_cast<void>(std::fputs(lines.c_str(), stdout));
        static_cast<void>(std::fflush(stdout));
        AwaitStop(stops, options->parent_pid);
        Log(LogLevel::kInfo, "draining for up to {}",
            absl::FormatDuration(options->drain_timeout));
        // A second signal ends the process at once, which loses nothing
        // committed.
        pthread_sigmask(SIG_UNBLOCK, &stops, nullptr);
      });
  return ExitCodeOf(status);
}

}  // namespace

}  // namespace tensorkeep

int main(int argc, char** argv) { return tensorkeep::Main(argc, argv); }
