// Standard output, standard error, and Ctrl-C.

#ifndef TENSORKEEP_CLIENT_CLI_TERMINAL_H_
#define TENSORKEEP_CLIENT_CLI_TERMINAL_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tensorkeep/client/options.h"

namespace tensorkeep::cli {

// From here on the first SIGINT or SIGTERM is only noted, so that the command
// can clean up. A second one kills.
void CatchSignals();

// The signal that was noted, or 0.
int CaughtSignal();

// Writes all of `bytes`; `name` is for errors. kCancelled after a signal.
absl::Status WriteAll(int fd, std::string_view name, std::string_view bytes);

// Keeps a progress line, if stderr is a terminal, out of the way of all else.
// Not thread-safe.
class Terminal {
 public:
  Terminal();

  // To stdout, as it is.
  absl::Status Print(std::string_view text);

  // To stderr: one line, whatever `message` holds.
  void Say(std::string_view message);

  // Asks on stderr, and returns whether the answer is yes. Without a terminal
  // to answer on, or after a signal, it is no.
  bool Confirm(std::string_view question);

  void Show(client::Progress progress);
  void ClearProgress();

 private:
  const bool interactive_;
  bool showing_ = false;
  absl::Time started_ = absl::InfinitePast();
  absl::Time shown_ = absl::InfinitePast();
};

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_TERMINAL_H_
