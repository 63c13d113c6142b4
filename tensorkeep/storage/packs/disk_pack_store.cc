#include "tensorkeep/storage/packs/disk_pack_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/packs/pack_file.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxMarkerBytes = 4 * kKiB;
// Far above what is ever written.
constexpr size_t kMaxSegmentBytes = kGiB;

// The hexadecimal names of the entries that end in `suffix`, without it.
absl::StatusOr<std::vector<std::string>> HexNamesIn(const std::string& folder,
                                                    std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       !error && entry != end(entry); entry.increment(error)) {
    std::string name = entry->path().stem();
    if (entry->path().extension() == suffix && FromHex(name))
      names.push_back(std::move(name));
  }
  if (error)
    return Error(Reason::kIoError, "cannot list {}: {}", Quote(folder),
                 error.message());
  return names;
}

class DiskPackStore final : public PackStore {
 public:
  explicit DiskPackStore(File folder) : folder_(std::move(folder)) {}

  absl::StatusOr<std::unique_ptr<PackWriter>> Create(
      const std::string& name) override {
    TK_ASSIGN_OR_RETURN(
        File file,
        folder_.OpenChild(name + kPackSuffix, O_WRONLY | O_CREAT | O_EXCL));
    return WriteToPackFile(folder_, std::move(file));
  }

  absl::StatusOr<Bytes> Read(const std::string& name, uint64_t offset,
                             size_t size) override {
    Bytes read;
    if (size == 0) return read;
    const PackRange range{offset, size};
    TK_RETURN_IF_ERROR(ReadRanges(name, {&range, 1}, [&](size_t, Bytes bytes) {
      read = std::move(bytes);
    }));
    return read;
  }

  absl::Status ReadRanges(const std::string& name,
                          std::span<const PackRange> ranges,
                          RangeSink take) override {
    // The file is closed before the last range is handed over. Whoever waits
    // for that may remove the pack next, and counts on its blocks being freed.
    std::optional<Bytes> last;
    {
      TK_ASSIGN_OR_RETURN(const File file, OpenPack(name));
      TK_RETURN_IF_ERROR(
          ReadPackFile(file, name, ranges, [&](size_t index, Bytes bytes) {
            if (index + 1 == ranges.size()) {
              last = std::move(bytes);
            } else {
              take(index, std::move(bytes));
            }
          }));
    }
    if (last) take(ranges.size() - 1, *std::move(last));
    return absl::OkStatus();
  }

  void DropCached(const std::string& name) override {
    const absl::StatusOr<File> file = OpenPack(name);
    if (file.ok()) posix_fadvise(file->fd(), 0, 0, POSIX_FADV_DONTNEED);
  }

  absl::Status Remove(const std::string& name) override {
    if (unlinkat(folder_.fd(), (name + kPackSuffix).c_str(), 0) != 0 &&
        errno != ENOENT) {
      return ErrnoError("remove pack", name);
    }
    return folder_.Sync();
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    return HexNamesIn(folder_.path(), kPackSuffix);
  }

  absl::StatusOr<PackSizes> ListSizes() override {
    TK_ASSIGN_OR_RETURN(const std::vector<std::string> names, List());
    PackSizes sizes;
    for (const std::string& name : names) {
      struct stat info{};
      if (fstatat(folder_.fd(), (name + kPackSuffix).c_str(), &info,
                  AT_SYMLINK_NOFOLLOW) == 0) {
        sizes[name] = info.st_size;
      } else if (errno != ENOENT) {
        return ErrnoError("measure pack", name);
      }
    }
    return sizes;
  }

  absl::StatusOr<std::optional<std::string>> ReadMarker() override {
    const absl::StatusOr<File> file = folder_.OpenChild(kMarkerName, O_RDONLY);
    if (ReasonOf(file.status()) == Reason::kFileNotFound) return std::nullopt;
    TK_RETURN_IF_ERROR(file.status());
    return file->ReadAll(kMaxMarkerBytes);
  }

  absl::Status WriteMarker(std::string_view contents) override {
    const absl::MutexLock lock(&marker_mutex_);
    return folder_.Replace(kMarkerName, "store.new", contents);
  }

  absl::Status WriteSegment(const std::string& name,
                            std::string_view contents) override {
    const absl::MutexLock lock(&segment_mutex_);
    TK_ASSIGN_OR_RETURN(const File folder, File::MakeFolder(journal_));
    const absl::Status status = folder.Replace(name, "segment.new", contents);
    if (!status.ok()) unlinkat(folder.fd(), "segment.new", 0);
    return status;
  }

  absl::StatusOr<std::string> ReadSegment(const std::string& name) override {
    const std::string path = journal_ + "/" + name;
    const int fd = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
      return Error(Reason::kDamagedData, "segment {} is missing", name);
    if (fd < 0) return ReadError("open", path);
    const File file(fd, path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);  // It is read to be checked.
    absl::StatusOr<std::string> contents = file.ReadAll(kMaxSegmentBytes);
    if (!contents.ok())
      return MakeError(Reason::kDamagedData, MessageOf(contents.status()));
    return contents;
  }

  absl::StatusOr<std::vector<std::string>> ListSegments() override {
    if (access(journal_.c_str(), F_OK) != 0 && errno == ENOENT)
      return std::vector<std::string>();
    return HexNamesIn(journal_, "");
  }

  absl::Status RemoveSegment(const std::string& name) override {
    const std::string path = journal_ + "/" + name;
    if (unlink(path.c_str()) != 0 && errno != ENOENT)
      return ErrnoError("remove", path);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<File> OpenPack(const std::string& name) const {
    const std::string entry = name + kPackSuffix;
    std::string path = folder_.path() + "/" + entry;
    const int fd =
        openat(folder_.fd(), entry.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) return File(fd, std::move(path));
    if (errno != ENOENT) return ReadError("open", path);
    return Error(Reason::kDamagedData, "pack {} is missing", name);
  }

  const File folder_;
  const std::string journal_ = folder_.path() + "/" + kJournalFolder;
  // The writers of each share one temporary name.
  absl::Mutex marker_mutex_;
  absl::Mutex segment_mutex_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackStore>> OpenDiskPackStore(
    const std::string& folder) {
  TK_ASSIGN_OR_RETURN(File opened, File::MakeFolder(folder));
  return std::make_unique<DiskPackStore>(std::move(opened));
}

}  // namespace tensorkeep
