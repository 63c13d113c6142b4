#include "tensorkeep/client/cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::cli {
namespace {

constexpr absl::Duration kRedrawInterval = absl::Milliseconds(100);
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::atomic<int> caught_signal = 0;

// There is nowhere left to report that stderr has failed.
void WriteError(std::string_view text) {
  WriteAll(STDERR_FILENO, "stderr", text).IgnoreError();
}

}  // namespace

void CatchSignals() {
  struct sigaction action{};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = SA_RESETHAND;  // No SA_RESTART: a blocked write must end.
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int CaughtSignal() { return caught_signal; }

absl::Status WriteAll(int fd, std::string_view name, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return ErrnoError("write", name);
    if (written > 0) bytes.remove_prefix(written);
    if (!bytes.empty() && CaughtSignal() != 0) {
      return Error(Reason::kCancelled, "cancelled");
    }
  }
  return absl::OkStatus();
}

Terminal::Terminal() : interactive_(isatty(STDERR_FILENO) == 1) {}

absl::Status Terminal::Print(std::string_view text) {
  ClearProgress();
  return WriteAll(STDOUT_FILENO, "stdout", text);
}

void Terminal::Say(std::string_view message) {
  ClearProgress();
  WriteError(fmt::format("tensorkeep: {}\n", Printable(message)));
}

bool Terminal::Confirm(std::string_view question) {
  if (!interactive_ || isatty(STDIN_FILENO) == 0) return false;
  WriteAll(STDERR_FILENO, "stderr", Printable(question) + " [y/N] ")
      .IgnoreError();
  std::array<char, 256> line{};
  const ssize_t size = read(STDIN_FILENO, line.data(), line.size());
  const std::string answer = AsciiLower(
      Trim({line.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}));
  return CaughtSignal() == 0 && (answer == "y" || answer == "yes");
}

void Terminal::Show(client::Progress progress) {
  if (!interactive_ || progress.total_bytes == 0) return;
  const absl::Time now = absl::Now();
  if (started_ == absl::InfinitePast()) started_ = shown_ = now;
  const bool complete = progress.done_bytes == progress.total_bytes;
  if (now - shown_ < kRedrawInterval && !(complete && showing_)) return;
  shown_ = now;
  showing_ = true;

  const double rate = static_cast<double>(progress.done_bytes) /
                      absl::ToDoubleSeconds(now - started_);
  WriteError(fmt::format("{}{:3}%  {} of {}  {}/s", kEraseLine,
                         progress.done_bytes * 100 / progress.total_bytes,
                         FormatBytes(progress.done_bytes),
                         FormatBytes(progress.total_bytes),
                         FormatBytes(static_cast<uint64_t>(rate))));
}

void Terminal::ClearProgress() {
  if (showing_) WriteError(kEraseLine);
  showing_ = false;
}

}  // namespace tensorkeep::cli
