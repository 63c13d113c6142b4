#include "tensorkeep/server/api/file_hash_keeper.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/storage/catalog/tables/file_hash_table.h"
#include "tensorkeep/storage/model/batches.h"

namespace tensorkeep {
namespace {

// A version that does not fit is hashed when a client next lists it.
constexpr size_t kMaxWaitingVersions = 1024;
constexpr size_t kFilesPerTransaction = 512;
constexpr int kHashingNiceness = 10;

absl::StatusOr<FileHashes> HashWhole(Source& bytes, bool with_git,
                                     const CancelCheck& cancel_check) {
  FileHasher hasher(bytes.size(), with_git || bytes.size() < kMinLfsFileBytes);
  for (uint64_t done = 0; done < bytes.size();) {
    TK_RETURN_IF_ERROR(cancel_check());
    TK_ASSIGN_OR_RETURN(const Bytes some, bytes.ReadAt(done));
    hasher.Add(some.view());
    done += some.size();
  }
  return hasher.Finish();
}

absl::Status CompareHash(const v1::FileSpec& file, std::string_view kind,
                         const std::string& declared,
                         const std::string& found) {
  if (declared.empty() || AsciiLower(declared) == found)
    return absl::OkStatus();
  return Error(Reason::kDamagedFile,
               "file {} arrived with the {} {}, but should have {}",
               Quote(file.path()), kind, found, declared);
}

absl::StatusOr<std::vector<std::optional<FileHashes>>> LookUpHashes(
    Store& store, const VersionFiles& view,
    std::span<const VersionFiles::File* const> files) {
  std::vector<Digest> keys;
  keys.reserve(files.size());
  for (const VersionFiles::File* file : files)
    keys.push_back(view.KeyOf(*file));
  return store.catalog().Query([&](Transaction& txn) {
    return FindFileHashes(txn, view.indexed().space(), keys);
  });
}

}  // namespace

absl::StatusOr<HashesByPath> CheckDeclaredHashes(
    Store& store, VersionBuilder& builder, const CancelCheck& cancel_check) {
  HashesByPath hashes;
  std::vector<std::pair<size_t, FileHashes*>> declared;
  for (size_t i = 0; i < builder.file_count(); ++i) {
    const v1::FileSpec& file = builder.file(i);
    if (!file.sha256().empty() || !file.git_sha1().empty())
      declared.emplace_back(i, &hashes[file.path()]);
  }
  TK_RETURN_IF_ERROR(store.workers().ForEach(declared.size(), [&](size_t job) {
    const auto [index, found] = declared[job];
    const v1::FileSpec& file = builder.file(index);
    TK_ASSIGN_OR_RETURN(
        *found, HashWhole(*builder.OpenFile(index), !file.git_sha1().empty(),
                          cancel_check));
    TK_RETURN_IF_ERROR(CompareHash(file, "SHA-256", file.sha256(),
                                   ToHex(found->sha256.bytes())));
    return CompareHash(file, "git hash", file.git_sha1(), found->git_sha1);
  }));
  return hashes;
}

void FileHashKeeper::Committed(const v1::Version& version,
                               const HashesByPath& known) {
  // If this fails, the files are read again.
  if (!known.empty())
    SaveHashes(version.ref(), known, /*reads=*/false).IgnoreError();
  if (eager_) Enqueue(version.ref(), /*urgent=*/false);
}

absl::StatusOr<std::vector<std::optional<FileHashes>>> FileHashKeeper::Find(
    const VersionFiles& view,
    std::span<const VersionFiles::File* const> files) {
  TK_ASSIGN_OR_RETURN(auto found, LookUpHashes(store_, view, files));
  if (std::ranges::any_of(found, [](const auto& one) { return !one; }))
    Enqueue(view.indexed().version().ref(), /*urgent=*/true);
  return found;
}

void FileHashKeeper::Enqueue(std::string ref, bool urgent) {
  const absl::MutexLock lock(&mutex_);
  if (std::ranges::count(running_, ref) > 0) return;
  const size_t before = waiting_.size();
  std::erase(waiting_, ref);
  waiting_.insert(urgent ? waiting_.begin() : waiting_.end(), std::move(ref));
  if (waiting_.size() > kMaxWaitingVersions) waiting_.pop_back();
  if (waiting_.size() > before) pool_.Run([this] { HashNext(); });
}

void FileHashKeeper::HashNext() {
  if (stopping_) return;
  setpriority(PRIO_PROCESS, gettid(), kHashingNiceness);
  std::string ref;
  {
    const absl::MutexLock lock(&mutex_);
    ref = running_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  if (const absl::Status status = SaveHashes(ref, {}, /*reads=*/true);
      !status.ok()) {
    Log(LogLevel::kDebug, "cannot hash the files of {}: {}", Quote(ref),
        MessageOf(status));
  }
  const absl::MutexLock lock(&mutex_);
  std::erase(running_, ref);
}

absl::Status FileHashKeeper::SaveHashes(const std::string& ref,
                                        const HashesByPath& known, bool reads) {
  v1::Version version;
  TK_ASSIGN_OR_RETURN(const auto indexed, opener_.IndexOf(ref, version));
  // Past the cache, since nobody has asked for these bytes.
  VersionReader reader(store_, opener_.stored_chunks(), indexed);
  TK_ASSIGN_OR_RETURN(const auto view, views_.Get(reader, v1::Export()));
  std::vector<const VersionFiles::File*> files;
  for (const VersionFiles::File& file : view->files()) files.push_back(&file);
  std::ranges::sort(files, {},
                    [](const auto* file) { return file->info.size(); });

  std::vector<FileHashRow> rows;
  const auto save = [&] {
    const std::vector<FileHashRow> due = std::exchange(rows, {});
    if (due.empty()) return absl::OkStatus();
    return store_.catalog().Apply(
        Lock::Of(indexed->space()),
        [&](Transaction& txn) { SaveFileHashes(txn, indexed->version(), due); },
        Catalog::Sync::kLazy);
  };
  for (const auto some : BatchesOf(std::span(files), kFilesPerTransaction)) {
    TK_ASSIGN_OR_RETURN(auto found, LookUpHashes(store_, *view, some));
    for (size_t i = 0; i < some.size(); ++i) {
      const VersionFiles::File& file = *some[i];
      if (const auto given = known.find(file.info.path()); given != known.end())
        found[i] = given->second;
      if (!found[i] && reads) {
        // What is done should not wait for a long read.
        if (file.info.size() >= kMinLfsFileBytes) TK_RETURN_IF_ERROR(save());
        TK_ASSIGN_OR_RETURN(
            found[i], HashWhole(*view->Open(file, reader), /*with_git=*/false,
                                [this] { return CheckRunning(stopping_); }));
      }
      if (found[i]) rows.push_back({view->KeyOf(file), *found[i]});
    }
    TK_RETURN_IF_ERROR(save());
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep
