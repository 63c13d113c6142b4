#include "tensorkeep/client/cli/arguments.h"

#include <string_view>
#include <utility>

#include "CLI/CLI.hpp"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/tensor/error.h"

namespace tensorkeep::cli {
namespace {

constexpr const char* kRefHelp =
    "team/bert (the newest), team/bert:prod, team/bert@7 or "
    "team/bert@sha256:...";

// Adds options to the program, or to one command. CLI11 reports by throwing.
class Options {
 public:
  explicit Options(CLI::App* app) : app_(app) {}

  void Flag(const char* name, bool& out, const char* help) {
    app_->add_flag(name, out, help);
  }

  // `parse` returns an absl::StatusOr of something that `out` can be set to.
  template <typename T, typename Parse>
  CLI::Option* Parsed(const char* name, const char* type, T& out, Parse parse,
                      const std::string& help) {
    const auto set = [name, &out, parse](const std::string& text) {
      auto value = parse(text);
      if (!value.ok()) {
        throw CLI::ValidationError(name, MessageOf(value.status()));
      }
      out = *std::move(value);
    };
    return app_->add_option_function<std::string>(name, set, help)
        ->type_name(type);
  }

  // For what goes to the server, which only takes UTF-8.
  template <typename T>
  CLI::Option* Text(const char* name, const char* type, T& out,
                    const std::string& help) {
    const auto parse =
        [](const std::string& text) -> absl::StatusOr<std::string> {
      if (IsUtf8(text)) return text;
      return Error(Reason::kInvalidRequest, "{} is not UTF-8", Quote(text));
    };
    return Parsed(name, type, out, parse, help);
  }

  void Ref(std::string& out, const char* help = kRefHelp) {
    Text("REF", "", out, help)->required();
  }

  void From(std::string& out) {
    Text("--from", "SET", out, "A weight set, if not the primary one");
  }

  // Each use of the option gives one value.
  CLI::Option* List(const char* name, const char* type,
                    std::vector<std::string>& out, const char* help) {
    return app_->add_option(name, out, help)
        ->type_name(type)
        ->allow_extra_args(false);
  }

  void Drop(std::vector<std::string>& out) {
    List("--drop", "WHAT,...", out,
         "Leave out what the format cannot hold: graph, bytes, lod, "
         "quantization, dtype")
        ->delimiter(',');
  }

  void Pairs(const char* name, Metadata& out, const char* help) {
    const auto set = [name, &out](const std::vector<std::string>& pairs) {
      for (const std::string& pair : pairs) {
        const size_t equals = pair.find('=');
        if (equals == 0 || equals == std::string::npos || !IsUtf8(pair)) {
          throw CLI::ValidationError(name, Quote(pair) + " is not KEY=VALUE");
        }
        out[pair.substr(0, equals)] = pair.substr(equals + 1);
      }
    };
    app_->add_option_function<std::vector<std::string>>(name, set, help)
        ->type_name("K=V")
        ->allow_extra_args(false);
  }

  CLI::App* operator->() const { return app_; }

 private:
  CLI::App* app_;
};

absl::StatusOr<int> ParseStreams(std::string_view text) {
  const uint64_t count = ParseUint(text).value_or(0);
  if (count >= 1 && count <= client::kMaxStreams) {
    return static_cast<int>(count);
  }
  return Error(Reason::kInvalidRequest, "{} is not a number from 1 to {}",
               Quote(text), client::kMaxStreams);
}

void AddGlobalOptions(Options app, Arguments& args) {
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
      ->envname("TENSORKEEP_SERVER");
  app.Flag("--json", args.json, "Print the result as JSON");
  app.Parsed("--streams", "N", connection.streams, ParseStreams,
             fmt::format("Connections for a large transfer [{}]",
                         connection.streams))
      ->envname("TENSORKEEP_STREAMS");
  duration("--timeout", args.timeout, "Give up after this long in all")
      ->envname("TENSORKEEP_TIMEOUT");
  duration("--connect-timeout", connection.connect_timeout,
           "Give up on a server that has never answered")
      ->envname("TENSORKEEP_CONNECT_TIMEOUT");
  duration("--stall-timeout", connection.stall_timeout,
           "Try again after this long a silence")
      ->envname("TENSORKEEP_STALL_TIMEOUT");
  duration("--retry-timeout", connection.retry_timeout,
           "Stop retrying after this long without progress")
      ->envname("TENSORKEEP_RETRY_TIMEOUT");
}

Options AddCommand(CLI::App& app, Arguments& args, const char* name,
                   Command command, const char* help) {
  return Options(app.add_subcommand(name, help)->callback([&args, command] {
    args.command = command;
  }));
}

void AddTransferCommands(CLI::App& app, Arguments& args) {
  Options push = AddCommand(app, args, "push", Push,
                            "Store files or folders as a version");
  push->footer("Example: tensorkeep push ./bert team/bert:prod");
  // CLI11 cannot take a list that is followed by one more positional.
  push->add_option("PATH", args.paths,
                   "Files or folders, then the REF: team/bert, or "
                   "team/bert:prod to tag it too")
      ->type_name("")
      ->required();
  push.Text("--format", "NAME", args.format,
            "Decode every file as this format");
  push.Pairs("--option", args.format_options, "An option of that format");
  push.Flag("--no-decode", args.no_decode, "Only keep the files as they are");
  push.List("--exclude", "GLOB", args.exclude, "Leave out matching paths");
  push.Text("--device", "DEVICE", args.device,
            "Also hold it on cpu, cuda:N or as-saved");
  push.Pairs("--meta", args.metadata, "Metadata for the version");
  push.Parsed("--ttl", "TIME", args.ttl, ParseDuration,
              "Let the version expire after this long");
  push.Text("--derive-from", "REF", args.derive_from,
            "Copy this version, replacing the tensors that are pushed");
  push.Text("--from", "SET", args.set,
            "Its weight set, if not the primary one");

  Options pull = AddCommand(app, args, "pull", Pull,
                            "Write a version's files to a folder");
  pull.Ref(args.ref);
  pull->add_option("DIR", args.destination, "Made if it is missing")
      ->type_name("")
      ->required();
  pull.List("--include", "GLOB", args.include, "Only matching paths");
  pull.List("--exclude", "GLOB", args.exclude, "Leave out matching paths");
  pull.Text("--format", "NAME", args.format, "Convert the weights to a format");
  pull.Pairs("--option", args.format_options, "An option of that format");
  pull.Drop(args.drop);
  pull.From(args.set);
  pull.Flag("--wait", args.wait, "Wait until the ref exists");

  Options get = AddCommand(app, args, "get", Get,
                           "Write one blob, or a slice, to a file");
  get.Ref(args.ref);
  get.Text("BLOB", "", args.blob, "Needed if there are several");
  get->add_option("-o,--output", args.destination,
                  "An .npy file, unless it ends in .safetensors; - is stdout")
      ->type_name("FILE")
      ->required();
  get.Parsed("--slice", "RANGES", args.slice, ParseSlice, "Such as 0:128,:");
  get.Flag("--raw", args.raw, "Write the bare bytes");
  get.Drop(args.drop);
  get.From(args.set);
}

absl::StatusOr<uint32_t> ParseSeed(std::string_view text) {
  const uint64_t seed = ParseUint(text).value_or(UINT64_MAX);
  if (seed <= UINT32_MAX) return static_cast<uint32_t>(seed);
  return Error(Reason::kInvalidRequest, "{} is not a number from 0 to {}",
               Quote(text), UINT32_MAX);
}

void AddSpecCommands(CLI::App& app, Arguments& args) {
  Options generate = AddCommand(app, args, "generate", Generate,
                                "Store the tensors that a spec describes");
  Options bench = AddCommand(app, args, "bench", Bench,
                             "Time writes and reads of a spec's tensors");
  for (Options command : {generate, bench}) {
    command->add_option("SPEC", args.spec, "A config of Paddle's op tester")
        ->type_name("")
        ->required();
    command.Parsed("--seed", "N", args.seed, ParseSeed, "For random values");
    command.Text("--device", "DEVICE", args.device,
                 "Hold them on cpu or cuda:N, whatever device_id says");
  }
  generate.Ref(args.ref, "team/inputs, or team/inputs:small to tag it too");
}

void AddVersionCommands(CLI::App& app, Arguments& args) {
  Options show = AddCommand(app, args, "show", Show, "Describe a version");
  show.Ref(args.ref);
  show.From(args.set);

  Options graph =
      AddCommand(app, args, "graph", ShowGraph, "Describe a version's graph");
  graph.Ref(args.ref);
  graph.Text("BLOB", "", args.blob, "Needed if a set has several");
  graph.From(args.set);
  graph.Flag("--dot", args.dot, "Print it for Graphviz");
  graph.Flag("--tidy", args.tidy,
             "Show it as declaring its true inputs and outputs");

  AddCommand(app, args, "ls", ListModels, "List models")
      .Text("PREFIX", "", args.prefix, "Of namespace/name");

  Options log = AddCommand(app, args, "log", Log,
                           "List a model's versions, or a tag's moves");
  log.Ref(args.ref, "MODEL or MODEL:TAG");
  log.Flag("--deleted", args.deleted, "Also those that can be restored");

  AddCommand(app, args, "resolve", Resolve,
             "Print the version that a ref names")
      .Ref(args.ref);

  Options tag = AddCommand(app, args, "tag", Tag, "Put a tag on a version");
  tag.Ref(args.ref);
  tag.Text("TAG", "", args.tag, "Such as prod");
  tag.Flag("--undo", args.undo, "Take back the last move of MODEL:TAG");
  Options untag = AddCommand(app, args, "untag", Untag, "Remove a tag");
  untag.Ref(args.ref, "MODEL:TAG");
  for (Options command : {tag, untag}) {
    command.Text("--expect", "@N", args.expect,
                 "Only if the tag is on this version now; @0 for none");
  }

  Options rm = AddCommand(app, args, "rm", Remove, "Delete versions");
  rm.Ref(args.ref, "MODEL@7, or MODEL with --all");
  rm.Flag("--all", args.all, "Every version of the model");
  rm.Flag("--force", args.force, "Even if it is tagged");
  rm.Flag("--purge", args.purge, "With no chance to restore it");

  AddCommand(app, args, "restore", Restore, "Bring back a deleted version")
      .Ref(args.ref, "MODEL@7");
}

void AddServerCommands(CLI::App& app, Arguments& args) {
  Options pin = AddCommand(app, args, "pin", Pin, "Hold a version in memory");
  pin.Ref(args.ref);
  pin.Text("--device", "DEVICE", args.device, "cpu, cuda:N or as-saved [cpu]");
  pin.Flag("--follow", args.follow,
           "Move with the tag, or to each new version");
  pin.From(args.set);
  Options unpin =
      AddCommand(app, args, "unpin", Unpin, "Let a version leave memory");
  unpin.Ref(args.ref);
  unpin.Text("--device", "DEVICE", args.device, "Only this device [all]");

  AddCommand(app, args, "du", Usage, "Show the space that namespaces use");
  AddCommand(app, args, "stats", Stats, "Show the store, caches and pins");
  AddCommand(app, args, "formats", Formats, "List the server's file formats");
  AddCommand(app, args, "uploads", Uploads, "List open uploads")
      .Text("--abort", "ID", args.abort, "Discard this one instead");
  AddCommand(app, args, "verify", Verify, "Check stored bytes against digests")
      .Text("REF", "", args.ref, "One version, instead of all");

  Options gc = AddCommand(app, args, "gc", Collect, "Free unused space now");
  gc.Flag("--dry-run", args.dry_run, "Only report what would go");
  gc.Flag(
      "--confirm-catalog", args.confirm_catalog,
      "Agree that packs which a lost or restored catalog lacks are garbage");
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv) {
  Arguments args;
  try {
    CLI::App app("Stores tensors and models on a Tensorkeep server.",
                 "tensorkeep");
    app.fallthrough()->require_subcommand(0, 1);
    app.set_version_flag("--version", "tensorkeep " TENSORKEEP_VERSION);
    AddGlobalOptions(Options(&app), args);
    AddTransferCommands(app, args);
    AddSpecCommands(app, args);
    AddVersionCommands(app, args);
    AddServerCommands(app, args);
    try {
      app.parse(argc, argv);
    } catch (const CLI::CallForHelp&) {
      return Arguments{.help = app.help()};
    }
  } catch (const CLI::CallForVersion& version) {
    return Arguments{.help = fmt::format("{}\n", version.what())};
  } catch (const CLI::Error& error) {
    return Error(Reason::kInvalidRequest, "{}; try --help", error.what());
  }
  if (args.command != nullptr) return args;
  return Error(Reason::kInvalidRequest, "no command was given; try --help");
}

}  // namespace tensorkeep::cli
