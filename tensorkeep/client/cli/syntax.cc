// The arguments that each command takes.

#include "absl/time/clock.h"
#include "tensorkeep/client/cli/arguments.h"
#include "tensorkeep/client/cli/commands.h"

namespace tensorkeep::cli {
namespace {

constexpr const char* kRefHelp =
    "team/bert (the newest), team/bert:prod, team/bert@7 or "
    "team/bert@sha256:...";

Options AddCommand(Options app, Arguments& args, const char* name,
                   Command command, const char* help) {
  return app.Command(name, help, [&args, command] { args.command = command; });
}

void AddRef(Options command, std::string& out, const char* help = kRefHelp) {
  command.Text("REF", "", out, help).Required();
}

void AddFrom(Options command, std::string& out) {
  command.Text("--from", "SET", out, "A weight set, if not the primary one");
}

void AddDrop(Options command, std::vector<std::string>& out) {
  command
      .List("--drop", "WHAT,...", out,
            "Leave out what the format cannot hold: graph, bytes, lod, "
            "quantization, dtype")
      .CommaSeparated();
}

void AddDType(Options command, std::string& out) {
  command.Text("--dtype", "DTYPE", out,
               "Cast floats to float16, bfloat16, float32 or float64");
}

void AddKeepLast(Options command, uint32_t& out, const char* help) {
  command.Parsed("--keep-last", "N", out, NumberIn<uint32_t>(1, UINT32_MAX),
                 help);
}

void AddIfExpiring(Options command, Arguments& args) {
  command.Flag("--end-ttl", args.end_ttl,
               "End the version's time to live, so that it stays");
  command.Flag("--accept-expiry", args.accept_expiry,
               "Go ahead although the version will expire");
}

absl::StatusOr<absl::Duration> ParseLifetime(std::string_view text) {
  TK_ASSIGN_OR_RETURN(const absl::Duration lifetime, ParseDuration(text));
  if (lifetime > absl::ZeroDuration()) return lifetime;
  return Error(Reason::kInvalidRequest, "it must be above zero");
}

void AddMessage(Options command, std::string& out) {
  command.Text("-m,--message", "TEXT", out, "Why, for the log");
}

absl::StatusOr<absl::Time> ParseMoment(const std::string& text) {
  for (const char* form : {"%Y-%m-%d", "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M",
                           "%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S"}) {
    for (const std::string zone : {"", "%Ez"}) {
      absl::Time time;
      if (absl::ParseTime(form + zone, text, absl::LocalTimeZone(), &time,
                          nullptr) &&
          time >= absl::UnixEpoch() && time != absl::InfiniteFuture()) {
        return time;
      }
    }
  }
  // A bare number could be a year, a Unix time or a count of days.
  if (const auto age = ParseDuration(text); age.ok() && !ParseUint(text))
    return std::max(absl::UnixEpoch(), absl::Now() - *age);
  return Error(Reason::kInvalidRequest,
               "{} is not a time like 2030-01-31 or 2030-01-31T12:00Z, or an "
               "age like 7d",
               Quote(text));
}

// An empty value, as from an unset variable, would let every version pass.
absl::StatusOr<std::string> ParseFilter(const std::string& text) {
  if (!text.empty() && IsUtf8(text)) return text;
  return Error(Reason::kInvalidRequest, "{} is empty, or not UTF-8",
               Quote(text));
}

void AddFilters(Options command, client::Search& search) {
  command.Pairs("--meta", search.metadata, "With this metadata",
                Repeats::kRefused);
  command.Pairs("--note", search.notes, "With this note", Repeats::kRefused);
  command.Parsed("--parent", "REF", search.parent, ParseFilter,
                 "Made from this version, or from hf://org/model");
  command.Parsed("--tag", "TAG", search.tag, ParseFilter, "With this tag");
  command.Parsed("--since", "TIME", search.since, ParseMoment,
                 "Written then or later: 2030-01-31, or 7d for a week ago");
  command.Parsed("--before", "TIME", search.before, ParseMoment,
                 "Written earlier");
  command.Parsed("--by", "NAME", search.author, ParseFilter,
                 "Written with this token");
}

void AddTransferCommands(Options app, Arguments& args) {
  const Options push = AddCommand(app, args, "push", Push,
                                  "Store files or folders as a version");
  push.Footer("Example: tensorkeep push ./bert team/bert:prod");
  // CLI11 cannot take a list that is followed by one more positional.
  push.Rest("PATH", args.paths,
            "Files, folders or hf://org/model; then the REF: team/bert, or "
            "team/bert:prod to tag it too")
      .Required();
  push.Text("--format", "NAME", args.push.format,
            "Decode every file as this format");
  push.Pairs("--option", args.push.format_options, "An option of that format");
  push.Flag("--no-decode", args.push.no_decode,
            "Only keep the files as they are");
  push.List("--exclude", "GLOB", args.push.exclude, "Leave out matching paths");
  push.Flag("--include-secrets", args.push.include_secrets,
            "Also store .env files, private keys and the like");
  push.Text("--device", "DEVICE", args.push.write.device,
            "Also hold it on cpu, cuda:N or as-saved");
  push.Pairs("--meta", args.push.write.metadata, "Metadata for the version");
  push.Parsed("--ttl", "TIME", args.push.write.ttl, ParseDuration,
              "Let the version expire after this long");
  AddKeepLast(push, args.push.write.keep_last,
              "Then delete all but this many of the newest versions");
  push.Text("--base", "REF", args.push.write.base,
            "Store it as deltas of this version [the previous one]");
  push.Text("--derive-from", "REF", args.push.write.derive_from,
            "Copy this version, replacing the tensors that are pushed");
  push.Text("--from", "SET", args.push.write.derive_set,
            "Its weight set, if not the primary one");
  push.List("--parent", "REF", args.push.write.parents,
            "A version or URL that it was made from");
  AddMessage(push, args.push.write.message);

  const Options pull = AddCommand(app, args, "pull", Pull,
                                  "Write a version's files to a folder");
  AddRef(pull, args.ref);
  pull.Path("DIR", "", args.destination, "Made if it is missing").Required();
  pull.List("--include", "GLOB", args.pull.include, "Only matching paths");
  pull.List("--exclude", "GLOB", args.pull.exclude, "Leave out matching paths");
  pull.Text("--format", "NAME", args.pull.encoding.format,
            "Convert the weights to a format");
  pull.Pairs("--option", args.pull.encoding.format_options,
             "An option of that format");
  AddDType(pull, args.pull.read.dtype);
  AddDrop(pull, args.pull.encoding.drop);
  AddFrom(pull, args.pull.read.set);
  pull.Flag("--wait", args.pull.wait, "Wait until the ref exists");
  pull.Flag("--force", args.pull.force,
            "Overwrite or remove files that are in the way");

  const Options get = AddCommand(app, args, "get", Get,
                                 "Write one blob, or a slice, to a file");
  AddRef(get, args.ref);
  get.Text("BLOB", "", args.blob, "Needed if there are several");
  get.Path("-o,--output", "FILE", args.destination,
           "An .npy, .npz, .safetensors or .gguf file; - is stdout")
      .Required();
  get.Parsed("--slice", "RANGES", args.slice, ParseSlice, "Such as 0:128,:");
  get.Flag("--raw", args.raw, "Write the bare bytes");
  AddDType(get, args.dtype);
  AddDrop(get, args.drop);
  AddFrom(get, args.set);

  const Options cat =
      AddCommand(app, args, "cat", Cat, "Print one of a version's files");
  AddRef(cat, args.ref);
  cat.Text("PATH", "", args.name, "Such as config.json").Required();
}

void AddCopyCommand(Options app, Arguments& args) {
  const Options copy =
      AddCommand(app, args, "copy", Copy, "Copy models to another server");
  copy.Footer("Example: tensorkeep copy team/ --to cluster:7450");
  copy.Rest("REF", args.paths,
            "Models, tags, versions, or namespaces as team/");
  copy.Flag("--all", args.all, "Every model that you may read");
  copy.Flag("--repair", args.repair,
            "Only heal the damaged versions there, from the same ones here");
  copy.Text("--to", "HOST:PORT", args.destination, "The other server")
      .Required();
  client::ClientOptions& to = args.target;
  copy.Path("--to-token-file", "FILE", to.token_file,
            "A token with admin rights there");
  copy.Flag("--to-tls", to.tls.enabled, "As --tls, for the other server");
  copy.Path("--to-ca-file", "FILE", to.tls.ca_file, "As --ca-file");
  copy.Path("--to-cert-file", "FILE", to.tls.cert_file, "As --cert-file");
  copy.Path("--to-key-file", "FILE", to.tls.key_file, "As --key-file");
  copy.Text("--to-server-name", "NAME", to.tls.server_name, "As --server-name");
  copy.Flag("--to-plaintext", to.plaintext, "As --plaintext");
}

void AddSpecCommands(Options app, Arguments& args) {
  const Options generate =
      AddCommand(app, args, "generate", Generate,
                 "Store the tensors that a spec describes");
  const Options bench = AddCommand(app, args, "bench", Bench,
                                   "Time writes and reads of a spec's tensors");
  for (const Options command : {generate, bench}) {
    command.Path("SPEC", "", args.spec, "A config of Paddle's op tester")
        .Required();
    command.Parsed("--seed", "N", args.seed, NumberIn<uint32_t>(0, UINT32_MAX),
                   "For random values");
    command.Text("--device", "DEVICE", args.device,
                 "Hold them on cpu or cuda:N, whatever device_id says");
  }
  AddRef(generate, args.ref, "team/inputs, or team/inputs:small to tag it too");
}

void AddVersionCommands(Options app, Arguments& args) {
  const Options show =
      AddCommand(app, args, "show", Show, "Describe a version");
  AddRef(show, args.ref);
  AddFrom(show, args.set);
  show.Flag("--stats", args.stats,
            "Also each tensor's range, mean, NaNs and infinities");

  const Options diff =
      AddCommand(app, args, "diff", Diff, "Show how two versions differ");
  diff.Footer("Example: tensorkeep diff team/bert:prod team/bert");
  diff.Text("BEFORE", "", args.base, kRefHelp).Required();
  diff.Text("AFTER", "", args.ref, "Another").Required();
  AddFrom(diff, args.set);

  const Options watch = AddCommand(
      app, args, "watch", Watch, "Print commits and tag moves as they happen");
  AddRef(watch, args.ref, "MODEL or MODEL:TAG");
  watch.Text("--after", "CURSOR", args.cursor,
             "Go on from one that --json gave");

  const Options graph =
      AddCommand(app, args, "graph", ShowGraph, "Describe a version's graph");
  AddRef(graph, args.ref);
  graph.Text("BLOB", "", args.blob, "Needed if a set has several");
  AddFrom(graph, args.set);
  graph.Flag("--dot", args.dot, "Print it for Graphviz");
  graph.Flag("--tidy", args.tidy,
             "Show it as declaring its true inputs and outputs");

  AddCommand(app, args, "ls", ListModels, "List models")
      .Text("PREFIX", "", args.prefix, "Of namespace/name");

  const Options log = AddCommand(app, args, "log", Log,
                                 "List a model's versions, or a tag's moves");
  AddRef(log, args.ref, "MODEL or MODEL:TAG");
  log.Flag("--deleted", args.deleted, "Also those that can be restored");

  AddRef(AddCommand(app, args, "resolve", Resolve,
                    "Print the version that a ref names"),
         args.ref);

  const Options tag =
      AddCommand(app, args, "tag", Tag, "Put a tag on a version");
  AddRef(tag, args.ref);
  tag.Text("TAG", "", args.tag, "Such as prod");
  tag.Flag("--undo", args.undo, "Take back the last move of MODEL:TAG");
  tag.Flag("--require-finite", args.require_finite,
           "Refuse a NaN, an infinity, or weights that cannot be checked");
  AddIfExpiring(tag, args);
  const Options untag = AddCommand(app, args, "untag", Untag, "Remove a tag");
  AddRef(untag, args.ref, "MODEL:TAG");
  for (const Options command : {tag, untag}) {
    command.Text("--expect", "@N", args.expect,
                 "Only if the tag is on this version now; @0 for none");
    AddMessage(command, args.message);
  }

  const Options rm = AddCommand(app, args, "rm", Remove, "Delete versions");
  rm.Text("REF", "", args.ref,
          "MODEL@7, MODEL with --all, or a prefix with the filters of find");
  rm.Flag("--all", args.rm.all, "Every version of the model");
  rm.Flag("--force", args.rm.force, "Even if it is tagged");
  rm.Flag("--purge", args.rm.purge, "With no chance to restore it");
  AddFilters(rm, args.search);
  rm.Flag("--dry-run", args.dry_run, "With filters: only list what would go");
  rm.Flag("-y,--yes", args.yes, "With filters: do not ask");

  AddRef(
      AddCommand(app, args, "restore", Restore, "Bring back a deleted version"),
      args.ref, "MODEL@7");
}

void AddRegistryCommands(Options app, Arguments& args) {
  const Options find = AddCommand(app, args, "find", Find,
                                  "List the versions that pass some filters");
  find.Footer("Example: tensorkeep find team/ --meta task=ner --since 7d");
  find.Text("PREFIX", "", args.search.prefix, "Of namespace/name");
  AddFilters(find, args.search);

  const Options note =
      AddCommand(app, args, "note", Note, "Show or change a version's notes");
  note.Footer("Example: tensorkeep note team/bert@7 f1=0.91");
  AddRef(note, args.ref);
  note.Pairs("NOTE", args.notes, "What to set");
  note.List("--remove", "KEY", args.keys, "Remove this one");

  AddRef(AddCommand(
             app, args, "lineage", Lineage,
             "Show what a version was made from, and what was made from it"),
         args.ref);

  const Options cp = AddCommand(app, args, "cp", Promote,
                                "Copy a version to another model or namespace");
  cp.Footer("Example: tensorkeep cp lab/bert@7 team/bert:prod");
  AddRef(cp, args.ref);
  cp.Text("TO", "", args.destination, "A model, or a tag to put on the copy")
      .Required();
  AddMessage(cp, args.message);

  const Options mv = AddCommand(app, args, "mv", Rename,
                                "Rename a model, with its history and tags");
  mv.Text("MODEL", "", args.ref, "Such as team/bert").Required();
  mv.Text("TO", "", args.destination, "In the same namespace").Required();

  const Options protect = AddCommand(app, args, "protect", Protect,
                                     "List or set the rules that guard tags");
  protect.Footer(
      "Example: tensorkeep protect team/ prod --by release --require-finite");
  protect.Text("TARGET", "", args.name,
               "A model, or team/ for its models with no rule of their own");
  protect.Text("TAG", "", args.tag, "Such as prod");
  protect.List("--by", "NAME", args.movers,
               "A token that may move it, besides admins");
  protect.Flag("--require-finite", args.require_finite,
               "Only onto weights with no NaN or infinity");
  protect.Flag("--clear", args.clear, "Remove the rule");
}

void AddCompletionCommand(Options app, Arguments& args) {
  const Options completion =
      AddCommand(app, args, "completion", Completion,
                 "Print the script that lets a shell complete commands");
  completion.Footer("Example: source <(tensorkeep completion bash)");
  completion.Text("SHELL", "", args.name, "bash or zsh").Required();
  completion.List("--word", "WORD", args.paths, "").Hidden();
}

void AddServerCommands(Options app, Arguments& args) {
  const Options pin =
      AddCommand(app, args, "pin", Pin, "Hold a version in memory");
  AddRef(pin, args.ref);
  pin.Text("--device", "DEVICE", args.pin.device,
           "cpu, cuda:N or as-saved [cpu]");
  pin.Flag("--follow", args.pin.follow,
           "Move with the tag, or to each new version");
  AddFrom(pin, args.pin.set);
  AddIfExpiring(pin, args);
  const Options unpin =
      AddCommand(app, args, "unpin", Unpin, "Let a version leave memory");
  AddRef(unpin, args.ref);
  unpin.Text("--device", "DEVICE", args.device, "Only this device [all]");

  AddCommand(app, args, "du", Usage, "Show the space that namespaces use");
  AddCommand(app, args, "stats", Stats, "Show the store, caches and pins");
  AddCommand(app, args, "formats", Formats, "List the server's file formats");
  AddCommand(app, args, "uploads", Uploads, "List open uploads")
      .Text("--abort", "ID", args.abort, "Discard this one instead");
  AddCommand(app, args, "verify", Verify, "Check stored bytes against digests")
      .Text("REF", "", args.ref, "One version, instead of all");

  const Options gc =
      AddCommand(app, args, "gc", Collect, "Free unused space now");
  gc.Flag("--dry-run", args.gc.dry_run, "Only report what would go");
  gc.Flag(
      "--confirm-catalog", args.gc.confirm_catalog,
      "Agree that packs which a lost or restored catalog lacks are garbage");

  AddCommand(app, args, "backup", Backup, "Copy the whole store to a folder")
      .Path("DIR", "", args.destination, "New, empty, or an earlier backup")
      .Required();
}

void AddPolicyCommands(Options app, Arguments& args) {
  const Options quota = AddCommand(app, args, "quota", Quota,
                                   "Show or limit the space of a namespace");
  quota.Text("NAMESPACE", "", args.name, "Such as team").Required();
  quota.Text("SIZE", "", args.quota, "Such as 500GiB, unlimited, or default");

  const Options retention =
      AddCommand(app, args, "retention", Retention,
                 "List or set the rules that delete old versions");
  retention.Footer(
      "Example: tensorkeep retention team/ --keep-last 5 --dry-run");
  retention.Text("TARGET", "", args.name,
                 "A model, or team/ for its models with no rule of their own");
  AddKeepLast(retention, args.keep_last, "Keep this many of the newest");
  retention.Parsed("--keep-for", "TIME", args.keep_for, ParseLifetime,
                   "Keep those that are younger than this");
  retention.Flag("--keep-all", args.all,
                 "Exempt a model from its namespace's rule");
  retention.Flag("--clear", args.clear, "Remove the rule");
  retention.Flag("--dry-run", args.dry_run, "Only report what would go");
}

void AddTokenCommands(Options app, Arguments& args) {
  const Options token = app.Group(
      "token", "Create, list or revoke the tokens in a server's file");
  const Options create = AddCommand(token, args, "create", CreateToken,
                                    "Add a token, and print its secret");
  const Options list =
      AddCommand(token, args, "list", ListTokens, "List the tokens");
  const Options revoke =
      AddCommand(token, args, "revoke", RevokeToken, "Remove a token");
  for (const Options command : {create, revoke}) {
    command.Text("NAME", "", args.name, "Who holds it, for the server's log")
        .Required();
  }
  for (const Options command : {create, list, revoke}) {
    command.Path("--file", "FILE", args.tokens_file,
                 "The server's --tokens file [$TENSORKEEP_TOKENS]");
  }
  create.Footer(
      "Example: tensorkeep token create ci --file tokens.json --write team "
      "--read '*'");
  create.List("--read", "NAMESPACE", args.read, "May read it; '*' for all");
  create.List("--write", "NAMESPACE", args.write,
              "May also write, tag, pin and delete");
  create.List("--admin", "NAMESPACE", args.admin,
              "May also purge and set rules; '*' runs the server");
  create.Parsed("--ttl", "TIME", args.ttl, ParseLifetime,
                "Let the token expire after this long");
  create.Flag("--hf", args.hf_shape,
              "Start it with hf_, without which llama.cpp does not send it");
}

}  // namespace

void AddCommands(Options app, Arguments& args) {
  AddTransferCommands(app, args);
  AddCopyCommand(app, args);
  AddSpecCommands(app, args);
  AddVersionCommands(app, args);
  AddRegistryCommands(app, args);
  AddServerCommands(app, args);
  AddPolicyCommands(app, args);
  AddTokenCommands(app, args);
  AddCompletionCommand(app, args);
}

}  // namespace tensorkeep::cli
