// The command line.

#ifndef TENSORKEEP_CLIENT_CLI_ARGUMENTS_H_
#define TENSORKEEP_CLIENT_CLI_ARGUMENTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/client/cli/parser.h"
#include "tensorkeep/client/options.h"
#include "tensorkeep/client/registry.h"

namespace tensorkeep::cli {

struct Context;
using Command = absl::Status (*)(Context&);

// Every argument of every command; each command reads its own.
struct Arguments {
  Command command = nullptr;
  std::string help;  // If there is no command, what to print instead.

  std::string server;
  client::ClientOptions connection;
  client::ClientOptions target;  // For the target server of `copy`.
  absl::Duration timeout = absl::InfiniteDuration();
  bool json = false;

  // The flags of these commands go straight into the client's options.
  client::PushOptions push;
  client::PullOptions pull;
  client::DeleteOptions rm;
  client::PinOptions pin;
  client::CollectOptions gc;
  client::Search search;

  std::string ref;
  std::vector<std::string> paths;
  std::string destination;
  std::optional<std::string> blob;
  std::optional<std::string> tag;
  std::string prefix;
  std::string spec;
  std::string name;  // Of a token, a namespace, or the target of a rule.
  std::optional<std::string> quota;

  std::string set;
  std::string device;
  std::string dtype;
  std::string base;
  std::string cursor;
  std::optional<std::string> expect;
  std::string abort;
  std::string tokens_file;
  std::string message;
  Metadata notes;
  Slice slice;
  uint32_t keep_last = 0;
  std::optional<absl::Duration> keep_for;
  std::optional<uint32_t> seed;
  std::optional<absl::Duration> ttl;
  bool hf_shape = false;
  std::vector<std::string> drop;
  std::vector<std::string> read;
  std::vector<std::string> write;
  std::vector<std::string> admin;
  std::vector<std::string> movers;
  std::vector<std::string> keys;

  bool accept_expiry = false;
  bool all = false;
  bool clear = false;
  bool deleted = false;
  bool dot = false;
  bool dry_run = false;
  bool end_ttl = false;
  bool raw = false;
  bool repair = false;
  bool require_finite = false;
  bool stats = false;
  bool tidy = false;
  bool undo = false;
  bool yes = false;
};

// Also reads the TENSORKEEP_ variables. kInvalidRequest for bad usage.
absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv);

// The words that could take the place of the last of `words`, which follow the
// program's name.
Completions CompleteArguments(const std::vector<std::string>& words);

// Declares the arguments that each command takes; see syntax.cc. Parsing then
// sets `args.command`, and that command's fields.
void AddCommands(Options app, Arguments& args);

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_ARGUMENTS_H_
