#include "tensorkeep/client/cli/arguments.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/cli/parser.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/variables.h"

namespace tensorkeep::cli {
namespace {

void AddGeneralOptions(Options app, Arguments& args) {
  const auto duration = [&](const char* name, absl::Duration& out,
                            std::string help) {
    if (out != absl::InfiniteDuration()) {
      help += " [" + absl::FormatDuration(out) + "]";
    }
    return app.Parsed(name, "TIME", out, ParseDuration, help);
  };
  client::ClientOptions& connection = args.connection;
  app.Text("--server", "HOST:PORT", args.server,
           fmt::format("The server [{}]", client::kDefaultAddress))
      .Variable("TENSORKEEP_SERVER");
  app.Flag("--json", args.json, "Print the result as JSON");
  app.Parsed("--streams", "N", connection.streams,
             NumberIn(1, client::kMaxStreams),
             fmt::format("Connections for a large transfer [{}]",
                         connection.streams))
      .Variable("TENSORKEEP_STREAMS");
  duration("--timeout", args.timeout, "Give up after this long in all")
      .Variable("TENSORKEEP_TIMEOUT");
  duration("--connect-timeout", connection.connect_timeout,
           "Give up on a server that has never answered")
      .Variable("TENSORKEEP_CONNECT_TIMEOUT");
  duration("--stall-timeout", connection.stall_timeout,
           "Try again after this long a silence")
      .Variable("TENSORKEEP_STALL_TIMEOUT");
  duration("--retry-timeout", connection.retry_timeout,
           "Stop retrying after this long without progress")
      .Variable("TENSORKEEP_RETRY_TIMEOUT");
}

absl::StatusOr<std::string> RefuseSecret(std::string_view /*secret*/) {
  return Error(Reason::kInvalidRequest,
               "other users can see a command line, so give the secret in "
               "--token-file or TENSORKEEP_TOKEN");
}

void AddSecurityOptions(Options app, client::ClientOptions& connection) {
  client::TlsOptions& tls = connection.tls;
  app.Path("--token-file", "FILE", connection.token_file,
           "Holds a token's secret; or set TENSORKEEP_TOKEN")
      .Variable("TENSORKEEP_TOKEN_FILE");
  app.Parsed("--token", "", connection.token, RefuseSecret, "").Hidden();
  app.Flag("--tls", tls.enabled, "Use TLS; the next four imply it")
      .Variable("TENSORKEEP_TLS");
  app.Path("--ca-file", "FILE", tls.ca_file,
           "The authorities to trust [the system's]")
      .Variable("TENSORKEEP_CA_FILE");
  app.Path("--cert-file", "FILE", tls.cert_file, "This client's certificate")
      .Variable("TENSORKEEP_CERT_FILE");
  app.Path("--key-file", "FILE", tls.key_file, "Its private key")
      .Variable("TENSORKEEP_KEY_FILE");
  app.Text("--server-name", "NAME", tls.server_name,
           "The name in the server's certificate [its host]")
      .Variable("TENSORKEEP_SERVER_NAME");
  app.Flag("--plaintext", connection.plaintext,
           "Let a token leave this host without TLS")
      .Variable("TENSORKEEP_PLAINTEXT");
}

void AddAllOptions(Options app, Arguments& args) {
  AddGeneralOptions(app, args);
  AddSecurityOptions(app, args.connection);
  AddCommands(app, args);
}

}  // namespace

Completions CompleteArguments(const std::vector<std::string>& words) {
  Arguments unused;
  return CompleteCommandLine(words,
                             [&](Options app) { AddAllOptions(app, unused); });
}

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv) {
  Arguments args;
  args.tokens_file = client::FirstVariable({"TENSORKEEP_TOKENS"});
  const auto declare = [&args](Options app) { AddAllOptions(app, args); };
  TK_ASSIGN_OR_RETURN(const std::string help,
                      ParseCommandLine(argc, argv, declare));
  if (!help.empty()) return Arguments{.help = help};
  if (args.command == nullptr) {
    return Error(Reason::kInvalidRequest, "no command was given; try --help");
  }
  if (args.connection.token_file.empty()) {
    args.connection.token = Trim(client::FirstVariable({"TENSORKEEP_TOKEN"}));
  }
  return args;
}

}  // namespace tensorkeep::cli
