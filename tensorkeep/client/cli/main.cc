// The `tensorkeep` program.

#include <malloc.h>
#include <openssl/crypto.h>

#include <cstdlib>
#include <string>

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/cli/arguments.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/terminal.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/rpc/credentials/token_file.h"

namespace tensorkeep::cli {
namespace {

constexpr int kUsageExit = 2;
constexpr int kSignalExit = 128;  // Plus its number, as shells report it.

// A secret that was typed in place of a path or a name would be quoted back,
// and perhaps into a job's log.
std::string WithoutSecrets(std::string message) {
  constexpr size_t kFewestDigits = 32;
  for (const std::string_view prefix : {kSecretPrefix, kHubSecretPrefix}) {
    for (size_t at = message.find(prefix); at != std::string::npos;
         at = message.find(prefix, at)) {
      at += prefix.size();
      const size_t digits =
          std::strspn(message.c_str() + at, "0123456789abcdef");
      if (digits >= kFewestDigits) message.replace(at, digits, "...");
    }
  }
  return message;
}

// Adds helpful flags to an error, since the server cannot name them.
std::string Explain(const absl::Status& failure) {
  std::string message = WithoutSecrets(MessageOf(failure));
  std::string_view flag;
  if (ReasonOf(failure) == Reason::kVersionTagged) flag = "--force";
  if (ReasonOf(failure) == Reason::kFilesInTheWay) flag = "--force";
  if (ReasonOf(failure) == Reason::kDamagedFile) flag = "--no-decode";
  if (ReasonOf(failure) == Reason::kCollectionHeld) flag = "--confirm-catalog";
  if (ReasonOf(failure) == Reason::kUnauthenticated) flag = "--token-file";
  if (message.find(flag) != std::string::npos) return message;
  return fmt::format("{} (see {})", message, flag);
}

absl::Status Run(const Arguments& args, Terminal& terminal) {
  if (args.command == nullptr) return terminal.Print(args.help);
  Context context{
      .args = args,
      .terminal = terminal,
      .client = Client(args.server, args.connection),
      .call = {.timeout = args.timeout,
               .cancelled = [] { return CaughtSignal() != 0; },
               .progress = [&](client::Progress now) { terminal.Show(now); }}};
  return args.command(context);
}

int Main(int argc, char** argv) {
  // At exit OpenSSL would free its state while gRPC's threads still use it.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  client::TuneMallocForTransfers();
#ifdef __GLIBC__
  // Any thread may receive for all streams, so each arena would grow to the
  // peak.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe)
#endif
  // gRPC's own logging would add to the one line that a failure prints.
  setenv("GRPC_VERBOSITY", "NONE", 0);  // NOLINT(concurrency-mt-unsafe)
  CatchSignals();

  Terminal terminal;
  const absl::StatusOr<Arguments> args = ParseArguments(argc, argv);
  const absl::Status status = args.ok() ? Run(*args, terminal) : args.status();
  terminal.ClearProgress();
  if (status.ok()) return EXIT_SUCCESS;
  terminal.Say(Explain(status));
  if (CaughtSignal() != 0) return kSignalExit + CaughtSignal();
  return args.ok() ? EXIT_FAILURE : kUsageExit;
}

}  // namespace
}  // namespace tensorkeep::cli

int main(int argc, char** argv) { return tensorkeep::cli::Main(argc, argv); }
