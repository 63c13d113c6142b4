#include "tensorkeep/client/cli/commands.h"

#include <sys/stat.h>

#include <map>
#include <span>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/output_file.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

client::ReadOptions ReadOptionsOf(const Context& context) {
  return {.set = context.args.set,
          .dtype = context.args.dtype,
          .call = context.call};
}

absl::Status PrintPins(Context& context, std::string_view verb,
                       const std::vector<client::PinInfo>& pins,
                       const std::vector<std::string>& notices) {
  context.SayAll(notices);
  return context.Print(ToText(verb, pins),
                       {{"pins", JsonOf(pins)}, {"notices", notices}});
}

// "@7" or "7". An empty one, as from an unset variable, is an error.
absl::StatusOr<std::optional<uint64_t>> ParseExpected(
    const std::optional<std::string>& flag) {
  if (!flag) return std::nullopt;
  const std::string_view text = *flag;
  const auto number = ParseUint(text.substr(text.starts_with('@') ? 1 : 0));
  if (number) return number;
  return Error(Reason::kInvalidRequest,
               "--expect takes a version such as @7, not {}", Quote(text));
}

absl::StatusOr<client::IfExpiring> IfExpiringOf(const Arguments& args) {
  if (args.end_ttl && args.accept_expiry) {
    return Error(Reason::kInvalidRequest,
                 "give --end-ttl or --accept-expiry, not both");
  }
  if (args.end_ttl) return client::IfExpiring::kEndTtl;
  return args.accept_expiry ? client::IfExpiring::kAccept
                            : client::IfExpiring::kRefuse;
}

}  // namespace

absl::Status Push(Context& context) {
  const Arguments& args = context.args;
  const std::string& ref = args.paths.back();
  if (args.paths.size() == 1) {
    return Error(Reason::kInvalidRequest,
                 "push takes paths and then a ref, as in: push {} team/model",
                 ref);
  }
  if (struct stat info{};
      stat(ref.c_str(), &info) == 0 && !S_ISDIR(info.st_mode)) {
    return Error(Reason::kInvalidRequest,
                 "the last argument must be a ref such as team/model, but {} "
                 "is a file",
                 Quote(ref));
  }
  client::PushOptions options = args.push;
  options.write.call = context.call;
  if (options.write.derive_from.empty() && !options.write.derive_set.empty()) {
    return Error(Reason::kInvalidRequest, "--from needs --derive-from");
  }
  const auto paths = std::span(args.paths).first(args.paths.size() - 1);
  return context.PrintWithNotices(context.client.Push(paths, ref, options));
}

absl::Status Pull(Context& context) {
  const Arguments& args = context.args;
  client::PullOptions options = args.pull;
  options.read.call = context.call;
  return context.PrintWithNotices(
      context.client.Pull(args.ref, args.destination, options));
}

absl::Status Get(Context& context) {
  const Arguments& args = context.args;
  client::Encoding encoding{.drop = args.drop};
  if (!args.raw) {
    TK_ASSIGN_OR_RETURN(encoding.format, FormatOfOutput(args.destination));
  }
  OutputFile output(args.destination);
  TK_RETURN_IF_ERROR(output.Open());
  uint64_t size = 0;
  const auto write = [&](std::string_view bytes) {
    size += bytes.size();
    return output.Append(bytes);
  };
  const absl::StatusOr<client::Streamed> streamed =
      context.client.ReadBlob(args.ref, {args.blob, args.slice}, encoding,
                              write, ReadOptionsOf(context));
  if (const std::string message = MessageOf(streamed.status());
      ReasonOf(streamed.status()) == Reason::kCannotExport &&
      message.find("--raw") == std::string::npos) {
    return Error(Reason::kCannotExport, "{}; --raw writes its bare bytes",
                 message);
  }
  TK_RETURN_IF_ERROR(streamed.status());
  context.SayAll(streamed->notices);
  TK_RETURN_IF_ERROR(output.Commit());
  if (output.is_stdout()) return absl::OkStatus();
  return context.Print(
      Line(fmt::format("wrote {} ({}) from {}", args.destination,
                       FormatBytes(size), streamed->ref)),
      {{"ref", streamed->ref},
       {"version", streamed->number},
       {"digest", streamed->digest},
       {"path", args.destination},
       {"bytes", size}});
}

absl::Status Cat(Context& context) {
  OutputFile output("-");
  TK_RETURN_IF_ERROR(output.Open());
  client::CallOptions call = context.call;
  call.progress = nullptr;  // Its line would be in the way of the text.
  const auto write = [&](std::string_view bytes) {
    return output.Append(bytes);
  };
  TK_RETURN_IF_ERROR(
      context.client.ReadFile(context.args.ref, context.args.name, write, call)
          .status());
  return output.Commit();
}

absl::Status Show(Context& context) {
  const client::ReadOptions options = ReadOptionsOf(context);
  Shown shown;
  TK_ASSIGN_OR_RETURN(shown.manifest,
                      context.client.GetManifest(context.args.ref, options));
  TK_ASSIGN_OR_RETURN(
      shown.details, context.client.GetDetails(shown.manifest.version.ReadRef(),
                                               options.call));
  if (!shown.manifest.files.empty()) {
    TK_ASSIGN_OR_RETURN(shown.pickles,
                        context.client.ListPickles(
                            shown.manifest.version.ReadRef(), options.call));
  }
  if (context.args.stats) {
    TK_ASSIGN_OR_RETURN(
        const std::vector<client::BlobStats> all,
        context.client.GetBlobStats(shown.manifest.version.ReadRef(), options));
    shown.stats.emplace();
    for (const client::BlobStats& one : all)
      shown.stats->emplace(one.name, one);
  }
  return context.Print(shown);
}

absl::Status ListModels(Context& context) {
  return context.PrintList(
      "models", context.client.ListModels(context.args.prefix, context.call));
}

absl::Status Log(Context& context) {
  const Client& client = context.client;
  const std::string& name = context.args.ref;
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(name));
  if (!ref.tag.empty()) {
    return context.PrintList("moves", client.ListTagMoves(name, context.call));
  }
  TK_ASSIGN_OR_RETURN(
      std::vector<client::Version> versions,
      client.ListVersions(name, context.args.deleted, context.call));
  if (versions.empty()) {
    return Error(Reason::kVersionNotFound, "model {} has no versions",
                 Quote(ref.model));
  }
  TK_ASSIGN_OR_RETURN(const std::vector<client::Tag> tags,
                      client.ListTags(name, context.call));
  std::map<uint64_t, std::vector<std::string>> tags_of;
  for (const client::Tag& tag : tags) tags_of[tag.version].push_back(tag.name);
  History history;
  for (client::Version& version : versions) {
    std::vector<std::string>& own = tags_of[version.number];
    history.entries.push_back({std::move(version), std::move(own)});
  }
  return context.Print(history);
}

absl::Status Resolve(Context& context) {
  return context.Print(context.client.Resolve(context.args.ref, context.call));
}

absl::Status Tag(Context& context) {
  const Arguments& args = context.args;
  if (args.undo == args.tag.has_value()) {
    return Error(Reason::kInvalidRequest,
                 "tag takes REF TAG, or --undo MODEL:TAG");
  }
  TK_ASSIGN_OR_RETURN(const auto expected, ParseExpected(args.expect));
  TK_ASSIGN_OR_RETURN(const client::IfExpiring if_expiring, IfExpiringOf(args));
  if (args.undo &&
      (args.require_finite || args.end_ttl || args.accept_expiry)) {
    return Error(
        Reason::kInvalidRequest,
        "--undo takes no --require-finite, --end-ttl or --accept-expiry");
  }
  if (args.undo) {
    return context.Print(
        context.client.UndoTag(args.ref, expected, context.call, args.message));
  }
  std::string ref = args.ref;
  if (args.require_finite) {
    TK_RETURN_IF_ERROR(ValidateTag(*args.tag));  // Before the slow scan.
    TK_ASSIGN_OR_RETURN(const client::Version checked,
                        context.client.CheckFinite(args.ref, context.call));
    ref = checked.ExactRef();
  }
  return context.Print(context.client.SetTag(
      ref, *args.tag, expected, context.call, if_expiring, args.message));
}

absl::Status Untag(Context& context) {
  TK_ASSIGN_OR_RETURN(const auto expected, ParseExpected(context.args.expect));
  return context.Print(context.client.DeleteTag(
      context.args.ref, expected, context.call, context.args.message));
}

absl::Status Restore(Context& context) {
  return context.Print(context.client.Restore(context.args.ref, context.call));
}

absl::Status Pin(Context& context) {
  const Arguments& args = context.args;
  client::PinOptions options = args.pin;
  options.call = context.call;
  TK_ASSIGN_OR_RETURN(options.if_expiring, IfExpiringOf(args));
  TK_ASSIGN_OR_RETURN(const client::Pinned pinned,
                      context.client.Pin(args.ref, options));
  return PrintPins(context, "pinned", {pinned.pin}, pinned.notices);
}

absl::Status Unpin(Context& context) {
  TK_ASSIGN_OR_RETURN(
      const std::vector<client::PinInfo> pins,
      context.client.Unpin(context.args.ref, {.device = context.args.device,
                                              .call = context.call}));
  return PrintPins(context, "unpinned", pins, {});
}

absl::Status Usage(Context& context) {
  return context.PrintList("namespaces", context.client.GetUsage(context.call));
}

absl::Status Stats(Context& context) {
  return context.Print(context.client.GetStats(context.call));
}

absl::Status Formats(Context& context) {
  return context.PrintList("formats", context.client.ListFormats(context.call));
}

absl::Status Uploads(Context& context) {
  const std::string& id = context.args.abort;
  if (id.empty()) {
    return context.PrintList("uploads",
                             context.client.ListUploads(context.call));
  }
  TK_RETURN_IF_ERROR(context.client.AbortUpload(id, context.call));
  return context.Print(Line("aborted upload " + id), {{"aborted", id}});
}

absl::Status Verify(Context& context) {
  TK_ASSIGN_OR_RETURN(const client::Verification verification,
                      context.client.Verify(context.args.ref, context.call));
  TK_RETURN_IF_ERROR(context.Print(verification));
  if (verification.damage.empty()) return absl::OkStatus();
  const client::Damage& first = verification.damage.front();
  return Error(Reason::kDamagedData, "found damage, first of {} in {}: {}",
               verification.damage_count,
               first.ref.empty() ? "the catalog" : first.ref, first.message);
}

absl::Status Collect(Context& context) {
  client::CollectOptions options = context.args.gc;
  options.call = context.call;
  TK_ASSIGN_OR_RETURN(const client::Collection collection,
                      context.client.Collect(options));
  context.SayAll(collection.notices);
  return context.Print(
      ToText(collection, options.dry_run),
      Merged({{"dry_run", options.dry_run}}, JsonOf(collection)));
}

absl::Status Backup(Context& context) {
  return context.PrintWithNotices(
      context.client.Backup(context.args.destination, context.call));
}

}  // namespace tensorkeep::cli
