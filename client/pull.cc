// Client::Pull. Its order makes a crash at any point harmless:
//
//  1. Stage and sync every file that is not right already.
//  2. Record the old files and the new, and no version.
//  3. Remove the stale files, and rename the staged ones.
//  4. Record the new files, and the version.

#include <algorithm>
#include <set>
#include <utility>

#include "tensorkeep/client/client.h"
#include "tensorkeep/client/download.h"
#include "tensorkeep/client/gather.h"
#include "tensorkeep/client/globs.h"
#include "tensorkeep/client/held_files.h"
#include "tensorkeep/client/messages.h"
#include "tensorkeep/client/pull_folder.h"
#include "tensorkeep/client/pull_journal.h"
#include "tensorkeep/client/pull_record.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/names.h"

namespace tensorkeep::client {
namespace {

constexpr absl::Duration kWaitInterval = absl::Milliseconds(250);

absl::StatusOr<Listing> ListWanted(Operation& operation, std::string_view ref,
                                   const PullOptions& options) {
  const v1::Export view = ProtoOf(options.encoding, options.read);
  absl::StatusOr<Listing> listing = FetchListing(operation, ref, view);
  while (options.wait &&
         (ReasonOf(listing.status()) == Reason::kTagNotFound ||
          ReasonOf(listing.status()) == Reason::kVersionNotFound ||
          IsTransient(listing.status()))) {
    TK_RETURN_IF_ERROR(operation.Sleep(kWaitInterval));
    listing = FetchListing(operation, ref, view);
  }
  if (!listing.ok() || listing->files.empty()) return listing;

  std::erase_if(listing->files, [&](const FileInfo& file) {
    return AnyGlobMatches(options.exclude, file.path) ||
           !(options.include.empty() ||
             AnyGlobMatches(options.include, file.path));
  });
  if (!listing->files.empty()) return listing;
  return Error(Reason::kFileNotFound, "the globs leave no file of {}",
               listing->version.ref);
}

// The version that the folder's files are likely to be of. With no better idea
// it is the wanted one, so that the server sends only checksums at first.
std::string HeldRef(const PullRecord& old, const Version& wanted,
                    const std::string& encoding) {
  const absl::StatusOr<Ref> ref = Ref::Parse(old.ref);
  // Elsewhere, the token may have no rights.
  const bool usable = ref.ok() && old.encoding == encoding &&
                      NamespaceOf(ref->model) == NamespaceOf(wanted.model);
  return usable ? old.ref : wanted.ref;
}

struct ReadyFile {
  FileStamp stamp;
  bool in_place = false;  // It was right already, and is not staged.
};

absl::StatusOr<std::vector<ReadyFile>> Stage(Operation& operation,
                                             const Listing& listing,
                                             const PullFolder& folder,
                                             const PullRecord& old,
                                             const std::string& encoding) {
  const auto is_stale = [&](const std::string& path) {
    const auto [first, last] = old.files.equal_range(path);
    return std::any_of(first, last, [&](const auto& file) {
      return file.second == folder.StampOf(path);
    });
  };
  for (const FileInfo& file : listing.files) {
    TK_RETURN_IF_ERROR(folder.CheckWay(file.path, is_stale));
  }
  PullJournal journal(folder);
  TK_ASSIGN_OR_RETURN(const std::vector<Extent> missing,
                      journal.Missing(operation, listing.files));
  HeldFiles held(folder, listing.files,
                 HeldRef(old, listing.version, encoding));
  TK_RETURN_IF_ERROR(DownloadFiles(
      operation, listing, missing, Order::kAny,
      [&](size_t part, uint64_t offset, Fragments data) {
        return About("file", listing.files[part].path,
                     journal.Stage(part, offset, data));
      },
      &held));
  std::vector<ReadyFile> ready(listing.files.size());
  const auto sync = [&](size_t part, int /*lane*/) -> absl::Status {
    TK_RETURN_IF_ERROR(operation.Check());
    const std::string& path = listing.files[part].path;
    TK_ASSIGN_OR_RETURN(
        const bool in_place,
        About("file", path, held.Settle(operation, part, journal)));
    TK_ASSIGN_OR_RETURN(const File file,
                        in_place ? folder.Existing(path) : folder.Staged(part));
    TK_RETURN_IF_ERROR(About("file", path, file.Sync()));
    TK_ASSIGN_OR_RETURN(const struct stat info, file.Stat());
    ready[part] = {FileStamp::Of(info), in_place};
    return absl::OkStatus();
  };
  TK_RETURN_IF_ERROR(operation.RunJobs(
      ready.size(), operation.connection().options().streams, sync));
  return ready;
}

// Removes the files of `old` that `next` lacks. If both are of one version,
// they are not stale, and join `next` instead: narrow pulls add up.
absl::Status SettleOldFiles(const PullRecord& old, PullRecord& next,
                            PullFolder& folder, Pulled& pulled) {
  const bool same = old.digest == next.digest && old.encoding == next.encoding;
  std::set<std::string> changed;
  for (const auto& [path, stamp] : old.files) {
    if (next.files.contains(path)) continue;
    const std::optional<FileStamp> now = folder.StampOf(path);
    if (!now) continue;
    if (*now != stamp) {
      changed.insert(path);
      continue;
    }
    changed.erase(path);
    if (same) {
      next.files.emplace(path, stamp);
    } else {
      TK_RETURN_IF_ERROR(folder.Remove(path));
      pulled.removed.push_back(path);
    }
  }
  for (const std::string& path : changed) {
    pulled.notices.push_back(fmt::format(
        "kept {}: it has changed since it was pulled", Quote(path)));
  }
  return absl::OkStatus();
}

std::string EncodingText(const PullOptions& options) {
  if (options.encoding.format.empty() && options.read.dtype.empty()) return "";
  std::string text =
      fmt::format("format={} set={} drop={}", options.encoding.format,
                  options.read.set, Join(options.encoding.drop, ","));
  for (const auto& [key, value] : options.encoding.format_options)
    text += fmt::format(" {}={}", key, value);
  if (!options.read.dtype.empty()) text += " dtype=" + options.read.dtype;
  return text;
}

}  // namespace

absl::StatusOr<Pulled> Client::Pull(std::string_view ref,
                                    const std::string& folder,
                                    const PullOptions& options) const {
  Operation operation(*connection_, options.read.call);
  TK_ASSIGN_OR_RETURN(const Listing listing,
                      ListWanted(operation, ref, options));
  TK_ASSIGN_OR_RETURN(
      const std::unique_ptr<PullFolder> into,
      PullFolder::Open(operation, folder,
                       PullJournal::NameFor(listing, EncodingText(options))));
  const PullRecord old = PullRecord::Read(into->root());
  TK_ASSIGN_OR_RETURN(
      const std::vector<ReadyFile> ready,
      Stage(operation, listing, *into, old, EncodingText(options)));

  PullRecord next{.ref = listing.version.ref,
                  .version = listing.version.number,
                  .digest = listing.version.digest,
                  .encoding = EncodingText(options)};
  for (size_t i = 0; i < ready.size(); ++i) {
    next.files.emplace(listing.files[i].path, ready[i].stamp);
  }
  PullRecord both{.files = old.files};
  both.files.insert(next.files.begin(), next.files.end());
  TK_RETURN_IF_ERROR(both.Write(into->root()));

  Pulled pulled{.version = listing.version, .files = listing.files};
  TK_RETURN_IF_ERROR(SettleOldFiles(old, next, *into, pulled));
  for (size_t i = 0; i < listing.files.size(); ++i) {
    const std::string& path = listing.files[i].path;
    if (ready[i].in_place) {
      pulled.unchanged.push_back(path);
    } else {
      TK_RETURN_IF_ERROR(into->Publish(i, path));
    }
  }
  TK_RETURN_IF_ERROR(into->Sync());
  TK_RETURN_IF_ERROR(next.Write(into->root()));
  return pulled;
}

}  // namespace tensorkeep::client
