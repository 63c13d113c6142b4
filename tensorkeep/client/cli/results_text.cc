#include <map>
#include <string_view>

#include <utility>
#include "fmt/core.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/client/cli/results.h"
#include "tensorkeep/client/cli/table.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

using std::to_string;

// "sha256:" and twelve digits.
constexpr size_t kShortDigestBytes = 19;
constexpr size_t kMaxFilesListed = 10;

std::string Contents(const client::Version& version) {
  return fmt::format("{}, {}, {}", Count(version.file_count, "file"),
                     Count(version.blob_count, "blob"),
                     FormatBytes(version.bytes));
}

std::string Fate(const client::Version& version) {
  if (version.purge_time) {
    return "deleted; restorable until " + TimeText(*version.purge_time);
  }
  return version.expire_time ? "expires " + TimeText(*version.expire_time) : "";
}

void AppendStats(const client::BlobStats& stats, Table::Row& row) {
  for (const double value : {stats.min, stats.max, stats.mean}) {
    row.push_back(stats.finite_count == 0 ? "-" : fmt::format("{:.5g}", value));
  }
  row.push_back(to_string(stats.nan_count));
  row.push_back(to_string(stats.inf_count));
}

std::string Subject(const std::string& message) {
  return message.substr(0, message.find('\n'));
}

std::string At(uint64_t version) {
  return version == 0 ? "(none)" : "@" + to_string(version);
}

// One row for each global, with those first that need a look.
Table GlobalsTable(const std::vector<client::PickledFile>& pickles) {
  Table table({"PICKLE GLOBAL", "FILES"});
  std::map<std::pair<bool, std::string>, std::vector<std::string>> paths;
  for (const client::PickledFile& file : pickles) {
    if (!file.notice.empty())
      table.Add({"?", file.path, "NOT KNOWN: " + file.notice});
    for (const auto& [name, harmless] : file.globals)
      paths[{harmless, name}].push_back(file.path);
  }
  for (const auto& [global, files] : paths) {
    table.Add({global.second, ShortList(files, 2),
               global.first ? "" : "NOT KNOWN TO BE HARMLESS"});
  }
  return table;
}

}  // namespace

std::string ToText(const client::Commit& commit) {
  std::string text = Line(fmt::format("pushed {} ({})", commit.version.ref,
                                      Contents(commit.version)));
  std::map<std::string, std::vector<std::string>> paths;
  for (const client::FileInfo& file : commit.files)
    paths[file.format.empty() ? "only kept" : "decoded as " + file.format]
        .push_back(file.path);
  for (const auto& [fate, files] : paths)
    text +=
        Line(fmt::format("  {}: {}", fate, ShortList(files, kMaxFilesListed)));
  if (commit.files.size() < commit.version.file_count)
    text += "  show lists the other files\n";
  if (!commit.deleted_versions.empty()) {
    text += Line("  deleted " +
                 Count(commit.deleted_versions.size(), "older version"));
  }
  return text;
}

std::string ToText(const client::Pulled& pulled) {
  uint64_t bytes = 0;
  for (const client::FileInfo& file : pulled.files) bytes += file.bytes;
  const std::string removed =
      pulled.removed.empty()
          ? ""
          : "; removed " + Count(pulled.removed.size(), "stale file");
  const std::string unchanged =
      pulled.unchanged.empty()
          ? ""
          : "; kept " + Count(pulled.unchanged.size(), "unchanged file");
  return Line(fmt::format("pulled {} ({}, {}){}{}", pulled.version.ref,
                          Count(pulled.files.size(), "file"),
                          FormatBytes(bytes), unchanged, removed));
}

std::string ToText(const Shown& shown) {
  const client::Manifest& manifest = shown.manifest;
  const client::Version& version = manifest.version;
  Table summary;
  summary.Add({"version", version.ref});
  summary.Add({"digest", version.digest});
  summary.Add({"created", TimeText(version.create_time)});
  if (version.expire_time) {
    summary.Add({"expires", TimeText(*version.expire_time)});
  }
  if (!version.author.empty()) summary.Add({"by", version.author});
  if (!version.message.empty()) summary.Add({"message", version.message});
  if (!shown.details.tags.empty())
    summary.Add({"tags", Join(shown.details.tags, ",")});
  for (const client::Parent& parent : shown.details.parents)
    summary.Add({"parent", ParentText(parent)});
  summary.Add({"holds", Contents(version)});

  Table metadata({"KEY", "VALUE"});
  for (const auto& [key, value] : manifest.metadata) metadata.Add({key, value});
  Table notes({"NOTE", "VALUE"});
  for (const auto& [key, value] : shown.details.notes) notes.Add({key, value});
  Table files({"FILE", "SIZE", "FORMAT"});
  for (const client::FileInfo& file : manifest.files) {
    files.Add({file.path, FormatBytes(file.bytes), file.format, file.notice});
  }
  Table sets({"WEIGHT SET", "SIZE", "FORMAT", "BLOBS"});
  for (const client::WeightSet& set : manifest.sets) {
    sets.Add({set.name, FormatBytes(set.bytes), set.format,
              to_string(set.blob_count),
              set.name == manifest.set ? "(listed below)" : ""});
  }
  Table blobs(shown.stats ? Table::Row{"BLOB", "SIZE", "TYPE", "MIN", "MAX",
                                       "MEAN", "NAN", "INF"}
                          : Table::Row{"BLOB", "SIZE", "TYPE"});
  for (const auto& [spec, digest] : manifest.blobs) {
    std::string type = spec.TypeText();
    if (!spec.type_name.empty()) type += " (" + spec.type_name + ")";
    if (!spec.lod.empty()) type += ", " + Count(spec.lod.size(), "LoD level");
    if (spec.quantization) type += ", quantized";
    Table::Row row = {spec.name, FormatBytes(spec.bytes), type};
    if (shown.stats && shown.stats->contains(spec.name)) {
      AppendStats(shown.stats->at(spec.name), row);
    }
    blobs.Add(std::move(row));
  }
  const Table globals = GlobalsTable(shown.pickles);
  return Sections(
      {&summary, &metadata, &notes, &files, &globals, &sets, &blobs});
}

std::string ParentText(const client::Parent& parent) {
  const bool usual = parent.state == "live" || parent.state == "external";
  return usual ? parent.ref : fmt::format("{} ({})", parent.ref, parent.state);
}

std::string ToText(const client::Changes& changes) {
  std::string text;
  for (const client::Version& version : changes.commits) {
    text +=
        Line(fmt::format("committed {} ({})", version.ref, Contents(version)));
  }
  for (const client::TagMove& move : changes.moves) text += ToText(move);
  return text;
}

std::string ToText(const std::vector<client::Version>& models) {
  Table table({"MODEL", "NEWEST", "SIZE", "CREATED"});
  for (const client::Version& version : models) {
    table.Add({version.model, At(version.number), FormatBytes(version.bytes),
               TimeText(version.create_time)});
  }
  return table.ToString();
}

std::string ToText(const History& history) {
  Table table(
      {"VERSION", "DIGEST", "SIZE", "CREATED", "TAGS", "BY", "MESSAGE"});
  for (const auto& [version, tags] : history.entries) {
    table.Add({version.ref, version.digest.substr(0, kShortDigestBytes),
               FormatBytes(version.bytes), TimeText(version.create_time),
               Join(tags, ","), version.author, Subject(version.message),
               Fate(version)});
  }
  return table.ToString();
}

std::string ToText(const std::vector<client::TagMove>& moves) {
  Table table({"TIME", "FROM", "TO", "BY", "MESSAGE"});
  for (const client::TagMove& move : moves) {
    table.Add({TimeText(move.time), At(move.from_version), At(move.to_version),
               move.author, move.expired ? "expired" : Subject(move.message)});
  }
  return table.ToString();
}

std::string ToText(const client::Version& version) { return Line(version.ref); }

std::string ToText(const client::TagMove& move) {
  return Line(fmt::format("{}:{} {} -> {}{}", move.model, move.tag,
                          At(move.from_version), At(move.to_version),
                          move.expired ? " (expired)" : ""));
}

std::string ToText(const client::Deletion& deletion) {
  const std::string versions = Count(deletion.count, "version");
  if (!deletion.purge_time) return Line("purged " + versions);
  return Line(fmt::format("deleted {}; restorable until {}", versions,
                          TimeText(*deletion.purge_time)));
}

std::string ToText(std::string_view verb,
                   const std::vector<client::PinInfo>& pins) {
  std::string text;
  for (const client::PinInfo& pin : pins) {
    const std::string what =
        pin.follows.empty()
            ? pin.ref
            : fmt::format("{}, now {},", pin.follows,
                          pin.ref.empty() ? "no version" : pin.ref);
    text += Line(fmt::format("{} {} on {} ({})", verb, what, pin.device,
                             FormatBytes(pin.bytes)));
  }
  return text.empty() ? Line("it was not pinned") : text;
}

}  // namespace tensorkeep::cli
