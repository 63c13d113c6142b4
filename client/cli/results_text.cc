#include <initializer_list>
#include <map>
#include <string_view>

#include "fmt/core.h"
#include "tensorkeep/client/cli/results.h"
#include "tensorkeep/client/cli/table.h"
#include "tensorkeep/tensor/text.h"

namespace tensorkeep::cli {
namespace {

using std::to_string;

// "sha256:" and twelve digits.
constexpr size_t kShortDigestBytes = 19;
constexpr size_t kMaxFilesListed = 10;

std::string Line(std::string_view text) { return Printable(text) + "\n"; }

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", time, absl::LocalTimeZone());
}

std::string Count(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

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

std::string At(uint64_t version) {
  return version == 0 ? "(none)" : "@" + to_string(version);
}

// The tables that have rows, with blank lines between them.
std::string Sections(std::initializer_list<const Table*> tables) {
  std::vector<std::string> texts;
  for (const Table* table : tables) texts.push_back(table->ToString());
  std::erase(texts, "");
  return Join(texts, "\n");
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
  return text;
}

std::string ToText(const client::Pulled& pulled) {
  uint64_t bytes = 0;
  for (const client::FileInfo& file : pulled.files) bytes += file.bytes;
  const std::string removed =
      pulled.removed.empty()
          ? ""
          : "; removed " + Count(pulled.removed.size(), "stale file");
  return Line(fmt::format("pulled {} ({}, {}){}", pulled.version.ref,
                          Count(pulled.files.size(), "file"),
                          FormatBytes(bytes), removed));
}

std::string ToText(const Fetched& fetched) {
  return Line(fmt::format("wrote {} ({}) from {}", fetched.path,
                          FormatBytes(fetched.bytes), fetched.version.ref));
}

std::string ToText(const client::Manifest& manifest) {
  const client::Version& version = manifest.version;
  Table summary;
  summary.Add({"version", version.ref});
  summary.Add({"digest", version.digest});
  summary.Add({"created", TimeText(version.create_time)});
  if (version.expire_time) {
    summary.Add({"expires", TimeText(*version.expire_time)});
  }
  summary.Add({"holds", Contents(version)});

  Table metadata({"KEY", "VALUE"});
  for (const auto& [key, value] : manifest.metadata) metadata.Add({key, value});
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
  Table blobs({"BLOB", "SIZE", "TYPE"});
  for (const auto& [spec, digest] : manifest.blobs) {
    std::string type = spec.TypeText();
    if (!spec.type_name.empty()) type += " (" + spec.type_name + ")";
    if (!spec.lod.empty()) type += ", " + Count(spec.lod.size(), "LoD level");
    if (spec.quantization) type += ", quantized";
    blobs.Add({spec.name, FormatBytes(spec.bytes), type});
  }
  return Sections({&summary, &metadata, &files, &sets, &blobs});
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
  Table table({"VERSION", "DIGEST", "SIZE", "CREATED", "TAGS"});
  for (const auto& [version, tags] : history.entries) {
    table.Add({version.ref, version.digest.substr(0, kShortDigestBytes),
               FormatBytes(version.bytes), TimeText(version.create_time),
               Join(tags, ","), Fate(version)});
  }
  return table.ToString();
}

std::string ToText(const std::vector<client::TagMove>& moves) {
  Table table({"TIME", "FROM", "TO"});
  for (const client::TagMove& move : moves) {
    table.Add(
        {TimeText(move.time), At(move.from_version), At(move.to_version)});
  }
  return table.ToString();
}

std::string ToText(const client::Version& version) { return Line(version.ref); }

std::string ToText(const client::TagMove& move) {
  return Line(fmt::format("{}:{} {} -> {}", move.model, move.tag,
                          At(move.from_version), At(move.to_version)));
}

std::string ToText(const client::Deletion& deletion) {
  const std::string versions = Count(deletion.count, "version");
  if (!deletion.purge_time) return Line("purged " + versions);
  return Line(fmt::format("deleted {}; restorable until {}", versions,
                          TimeText(*deletion.purge_time)));
}

std::string ToText(const PinChange& change) {
  std::string text;
  for (const client::PinInfo& pin : change.pins) {
    const std::string what =
        pin.follows.empty()
            ? pin.ref
            : fmt::format("{}, now {},", pin.follows,
                          pin.ref.empty() ? "no version" : pin.ref);
    text += Line(fmt::format("{} {} on {} ({})",
                             change.pinned ? "pinned" : "unpinned", what,
                             pin.device, FormatBytes(pin.bytes)));
  }
  return text.empty() ? Line("it was not pinned") : text;
}

std::string ToText(const std::vector<client::Usage>& usage) {
  Table table(
      {"NAMESPACE", "MODELS", "VERSIONS", "LOGICAL", "DELETED", "STORED"});
  for (const client::Usage& space : usage) {
    table.Add({space.name, to_string(space.model_count),
               to_string(space.version_count), FormatBytes(space.logical_bytes),
               FormatBytes(space.deleted_bytes),
               FormatBytes(space.stored_bytes)});
  }
  return table.ToString();
}

std::string ToText(const client::Stats& stats) {
  const auto sized = [](uint64_t count, uint64_t bytes) {
    return fmt::format("{} ({})", count, FormatBytes(bytes));
  };
  Table store;
  store.Add({"server", stats.server_version});
  store.Add({"store", stats.store_id});
  store.Add({"versions", sized(stats.version_count, stats.logical_bytes)});
  store.Add({"chunks", sized(stats.chunk_count, stats.stored_bytes)});
  store.Add({"packs", sized(stats.pack_count, stats.pack_bytes)});
  store.Add({"open uploads", to_string(stats.open_upload_count)});
  store.Add({"damaged chunks", to_string(stats.damaged_chunk_count)});
  if (!stats.collection_held.empty()) {
    store.Add({"collection held", stats.collection_held});
  }
  Table caches(
      {"CACHE", "BUDGET", "USED", "PINNED", "ATTACHED", "HITS", "MISSES"});
  for (const client::CacheStats& cache : stats.caches) {
    caches.Add({cache.device, FormatBytes(cache.budget_bytes),
                FormatBytes(cache.used_bytes), FormatBytes(cache.pinned_bytes),
                FormatBytes(cache.attached_bytes), to_string(cache.hit_count),
                to_string(cache.miss_count)});
  }
  Table pins({"PIN", "WEIGHT SET", "DEVICE", "SIZE", "FOLLOWS", "PROBLEM"});
  for (const client::PinInfo& pin : stats.pins) {
    pins.Add({pin.ref, pin.set, pin.device, FormatBytes(pin.bytes), pin.follows,
              pin.problem});
  }
  Table residents(
      {"RESIDENT", "WEIGHT SET", "DEVICE", "SIZE", "PINNED", "ATTACHED"});
  for (const client::Resident& resident : stats.residents) {
    residents.Add({resident.ref, resident.set, resident.device,
                   FormatBytes(resident.bytes), resident.pinned ? "yes" : "no",
                   to_string(resident.lease_count)});
  }
  return Sections({&store, &caches, &pins, &residents});
}

std::string ToText(const std::vector<client::Format>& formats) {
  Table table({"FORMAT", "PUSH", "EXPORT", "EXTENSIONS", "EXPORT OPTIONS",
               "DESCRIPTION"});
  for (const client::Format& format : formats) {
    table.Add({format.name, format.can_decode ? "yes" : "no",
               format.can_encode ? "yes" : "no", Join(format.extensions, " "),
               Join(format.export_options, " "), format.description});
  }
  return table.ToString();
}

std::string ToText(const std::vector<client::UploadInfo>& uploads) {
  Table table({"UPLOAD", "REF", "DURABLE", "SIZE", "STARTED", "EXPIRES"});
  for (const client::UploadInfo& upload : uploads) {
    table.Add({upload.id, upload.ref, FormatBytes(upload.durable_bytes),
               FormatBytes(upload.bytes), TimeText(upload.create_time),
               TimeText(upload.expire_time)});
  }
  return table.ToString();
}

std::string ToText(const Aborted& aborted) {
  return Line("aborted upload " + aborted.id);
}

std::string ToText(const client::Verification& verification) {
  std::string text;
  for (const client::Damage& damage : verification.damage) {
    text += Line(damage.ref + ": " + damage.message);
  }
  return text + Line(fmt::format(
                    "checked {} and {} ({}): {}",
                    Count(verification.version_count, "version"),
                    Count(verification.chunk_count, "chunk"),
                    FormatBytes(verification.bytes),
                    verification.damage_count == 0 ? "no damage" : "DAMAGED"));
}

std::string ToText(const Collected& collected) {
  const client::Collection& done = collected.collection;
  Table table;
  table.Add({"versions purged", to_string(done.purged_version_count)});
  table.Add({"uploads expired", to_string(done.expired_upload_count)});
  table.Add(
      {"chunks removed", fmt::format("{} ({})", done.removed_chunk_count,
                                     FormatBytes(done.removed_chunk_bytes))});
  table.Add({"packs rewritten", to_string(done.repacked_pack_count)});
  table.Add({"freed now", FormatBytes(done.freed_bytes)});
  table.Add({"freed by a later run", FormatBytes(done.retired_bytes)});
  return (collected.dry_run ? Line("dry run: nothing was changed") : "") +
         table.ToString();
}

}  // namespace tensorkeep::cli
