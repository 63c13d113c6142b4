// `tensorkeep copy`.

#include <algorithm>
#include <iterator>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/json.h"
#include "tensorkeep/client/cli/words.h"
#include "tensorkeep/client/countdown.h"

namespace tensorkeep::cli {
namespace {

// Copying a small model is nearly all waiting for syncs and round trips, which
// several can share. A large one has the streams to itself.
constexpr uint64_t kSmallVersionBytes = kMiB;
constexpr size_t kSmallModelsAtOnce = 16;

// Refs that may be copied at the same time. Each is of another model.
using RefGroup = std::vector<std::string>;

struct CopyReport {
  std::vector<client::CopiedVersion> versions;
  std::vector<client::TagMove> tags;
  uint64_t sent_bytes = 0;
};

std::string ToText(const CopyReport& report) {
  std::string text;
  size_t count = 0;
  for (const auto& [from, to, sent_bytes, was_there] : report.versions) {
    if (was_there) continue;
    ++count;
    text += Line(fmt::format(
        "{}{} ({} sent)", from.ref,
        to.number == from.number ? "" : fmt::format(" as @{}", to.number),
        FormatBytes(sent_bytes)));
  }
  return text +
         Line(fmt::format(
             "copied {} and {}, sending {}; {} already there",
             Count(count, "version"), Count(report.tags.size(), "tag"),
             FormatBytes(report.sent_bytes), report.versions.size() - count));
}

std::string ToJson(const CopyReport& report) {
  Json versions = Json::array();
  for (const auto& [from, to, sent_bytes, was_there] : report.versions) {
    versions.push_back({{"from", from.ref},
                        {"to", to.ref},
                        {"digest", to.digest},
                        {"sent_bytes", sent_bytes},
                        {"was_there", was_there}});
  }
  Json tags = Json::array();
  for (const client::TagMove& move : report.tags) {
    tags.push_back({{"model", move.model},
                    {"tag", move.tag},
                    {"version", move.to_version}});
  }
  return Dump({{"versions", versions},
               {"tags", tags},
               {"sent_bytes", report.sent_bytes}});
}

std::string RepairText(const client::Repaired& report) {
  std::string text;
  for (const auto& [version, sent_bytes] : report.healed) {
    text += Line(fmt::format("healed {} ({} sent)", version.ref,
                             FormatBytes(sent_bytes)));
  }
  for (const auto& [ref, message] : report.damage) {
    text += Line(fmt::format("cannot heal {}: {}", ref, message));
  }
  return text + Line(fmt::format("healed {}; {} sound, {} still damaged",
                                 Count(report.healed.size(), "version"),
                                 report.sound_count, report.damage.size()));
}

Json RepairJson(const client::Repaired& report) {
  Json healed = Json::array();
  for (const auto& [version, sent_bytes] : report.healed) {
    healed.push_back({{"ref", version.ref}, {"sent_bytes", sent_bytes}});
  }
  return {{"sound_versions", report.sound_count},
          {"healed", healed},
          {"damage", JsonOf(report.damage)}};
}

bool HasOnlySmallVersions(const Client& server, const client::Version& newest,
                          const client::CallOptions& call) {
  const auto is_small = [](const client::Version& version) {
    return version.bytes <= kSmallVersionBytes;
  };
  if (!is_small(newest)) return false;
  if (newest.number == 1) return true;
  // If this fails, so will the copy, which then says why.
  const auto all = server.ListVersions(newest.model, false, call);
  return all.ok() && std::ranges::all_of(*all, is_small);
}

// A namespace stands for the models that `server` has in it.
absl::StatusOr<std::vector<RefGroup>> RefsOn(const Client& server,
                                             Context& context) {
  const Arguments& args = context.args;
  if (args.all != args.paths.empty()) {
    return Error(
        Reason::kInvalidRequest,
        "copy takes either refs, such as team/bert or team/, or --all");
  }
  std::vector<RefGroup> groups;
  for (const std::string& item :
       args.all ? std::vector<std::string>{""} : args.paths) {
    if (!args.all && !item.ends_with('/')) {
      TK_RETURN_IF_ERROR(Ref::Parse(item).status());
      groups.push_back({item});
      continue;
    }
    if (!args.all) {
      TK_RETURN_IF_ERROR(ValidateNamespace(item.substr(0, item.size() - 1)));
    }
    TK_ASSIGN_OR_RETURN(const std::vector<client::Version> models,
                        server.ListModels(item, context.call));
    if (models.empty() && !args.all) {
      return Error(Reason::kVersionNotFound, "{} has no models", Quote(item));
    }
    bool after_small = false;
    for (const client::Version& newest : models) {
      const bool small = HasOnlySmallVersions(server, newest, context.call);
      if (!small || !after_small) groups.emplace_back();
      groups.back().push_back(newest.model);
      after_small = small;
    }
  }
  return groups;
}

// Passes on `status`, unless it says that a model which nobody named is gone.
absl::Status UnlessGone(const Arguments& args, const std::string& ref,
                        const absl::Status& status,
                        std::vector<std::string>& notices) {
  if (ReasonOf(status) != Reason::kVersionNotFound ||
      std::ranges::count(args.paths, ref) > 0) {
    return status;
  }
  notices.push_back(Quote(ref) + " was deleted before it could be copied");
  return absl::OkStatus();
}

absl::Status CopyTo(const Client& target, Context& context) {
  TK_ASSIGN_OR_RETURN(const std::vector<RefGroup> groups,
                      RefsOn(context.client, context));
  const auto rest = client::Countdown(context.call);
  Executor helpers(kSmallModelsAtOnce - 1);
  CopyReport report;
  for (const RefGroup& refs : groups) {
    std::vector<client::Copied> all(refs.size());
    const absl::Status status = helpers.ForEach(refs.size(), [&](size_t i) {
      client::CallOptions call = rest();
      if (refs.size() > 1) call.progress = nullptr;  // It has only one line.
      auto copied = context.client.Copy(refs[i], target, call);
      if (!copied.ok())
        return UnlessGone(context.args, refs[i], copied.status(),
                          all[i].notices);
      all[i] = *std::move(copied);
      return absl::OkStatus();
    });
    for (client::Copied& copied : all) {
      context.SayAll(copied.notices);
      for (client::CopiedVersion& version : copied.versions) {
        report.sent_bytes += version.sent_bytes;
        report.versions.push_back(std::move(version));
      }
      std::ranges::move(copied.tags, std::back_inserter(report.tags));
    }
    TK_RETURN_IF_ERROR(status);
  }
  return context.Print(report);
}

absl::Status RepairOn(const Client& target, Context& context) {
  const auto rest = client::Countdown(context.call);
  std::vector<client::Version> versions;
  const auto list = [&](const std::string& ref) -> absl::Status {
    TK_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
    if (!parsed.tag.empty() || parsed.names_a_version()) {
      TK_ASSIGN_OR_RETURN(client::Version version, target.Resolve(ref, rest()));
      versions.push_back(std::move(version));
      return absl::OkStatus();
    }
    TK_ASSIGN_OR_RETURN(const auto all,
                        target.ListVersions(ref, false, rest()));
    versions.insert(versions.end(), all.begin(), all.end());
    return absl::OkStatus();
  };
  TK_ASSIGN_OR_RETURN(const std::vector<RefGroup> groups,
                      RefsOn(target, context));
  std::vector<std::string> notices;
  for (const RefGroup& refs : groups) {
    for (const std::string& ref : refs)
      TK_RETURN_IF_ERROR(UnlessGone(context.args, ref, list(ref), notices));
  }
  context.SayAll(notices);

  TK_ASSIGN_OR_RETURN(
      const client::Repaired report,
      context.client.Repair(std::move(versions), target, rest()));
  TK_RETURN_IF_ERROR(context.Print(RepairText(report), RepairJson(report)));
  if (report.damage.empty()) return absl::OkStatus();
  return Error(Reason::kDamagedData, "could not heal {}, first {}",
               Count(report.damage.size(), "version"),
               Quote(report.damage.front().ref));
}

}  // namespace

absl::Status Copy(Context& context) {
  const Arguments& args = context.args;
  if (args.destination.empty()) {
    return Error(Reason::kInvalidRequest, "--to is empty");
  }
  // It shares the first server's timeouts, and none of its credentials.
  client::ClientOptions options = args.target;
  options.streams = args.connection.streams;
  options.connect_timeout = args.connection.connect_timeout;
  options.stall_timeout = args.connection.stall_timeout;
  options.retry_timeout = args.connection.retry_timeout;
  const Client target(args.destination, options);
  return args.repair ? RepairOn(target, context) : CopyTo(target, context);
}

}  // namespace tensorkeep::cli
