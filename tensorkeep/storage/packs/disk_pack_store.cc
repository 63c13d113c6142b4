// Bulk bytes bypass the page cache where the file system allows it: copying
// them there costs as much as hashing them, and the server has its own cache.

#include "tensorkeep/storage/packs/disk_pack_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr size_t kPageBytes = 4 * kKiB;
constexpr size_t kDirectBytes = 256 * kKiB;  // Smaller I/O is buffered.
static_assert(kDirectBytes >= kPageAlignedBytes);

uint64_t PageFloor(uint64_t bytes) { return bytes / kPageBytes * kPageBytes; }
uint64_t PageCeil(uint64_t bytes) { return RoundUp(bytes, kPageBytes); }

// Where this is refused, the same calls simply go through the page cache.
void TryDirect(const File& file) { fcntl(file.fd(), F_SETFL, O_DIRECT); }

class DiskPackWriter final : public PackWriter {
 public:
  DiskPackWriter(const File& folder, File file, Buffer staging)
      : folder_(folder), file_(std::move(file)), staging_(std::move(staging)) {}

  absl::StatusOr<uint64_t> Append(std::string_view bytes) override {
    const bool direct =
        bytes.size() >= kDirectBytes &&
        reinterpret_cast<uintptr_t>(bytes.data()) % kPageBytes == 0;
    if (direct) TK_RETURN_IF_ERROR(WriteStaged());
    const uint64_t offset = written_ + staged_;
    if (direct) {
      const size_t pages = PageFloor(bytes.size());
      TK_RETURN_IF_ERROR(Write(bytes.substr(0, pages)));
      bytes.remove_prefix(pages);
    }
    while (!bytes.empty()) {
      const size_t count =
          bytes.copy(staging_.data() + staged_, staging_.size() - staged_);
      bytes.remove_prefix(count);
      staged_ += count;
      if (staged_ == staging_.size()) TK_RETURN_IF_ERROR(WriteStaged());
    }
    return offset;
  }

  absl::StatusOr<uint64_t> Finish() override {
    const uint64_t size = written_ + staged_;
    TK_RETURN_IF_ERROR(WriteStaged());
    if (ftruncate(file_.fd(), static_cast<off_t>(size)) != 0) {
      return ErrnoError("truncate", file_.path());
    }
    TK_RETURN_IF_ERROR(file_.Sync());
    TK_RETURN_IF_ERROR(folder_.Sync());
    return size;
  }

 private:
  // Pads to a whole page.
  absl::Status WriteStaged() {
    const size_t size = PageCeil(staged_);
    std::fill(staging_.data() + std::exchange(staged_, 0),
              staging_.data() + size, 0);
    return Write({staging_.data(), size});
  }

  absl::Status Write(std::string_view pages) {
    return file_.WriteAt(std::exchange(written_, written_ + pages.size()),
                         pages);
  }

  const File& folder_;
  File file_;
  Buffer staging_;
  size_t staged_ = 0;
  uint64_t written_ = 0;
};

// Whether the fault lies with this one file, and not with the process, as too
// many open files would. EUCLEAN is how ext4 and XFS report their corruption.
bool MeansDamage(int error) {
  constexpr std::array kErrors = {EIO,   EBADMSG, EUCLEAN, EACCES,
                                  EPERM, EISDIR,  ELOOP};
  return absl::c_linear_search(kErrors, error);
}

// From errno.
absl::Status ReadError(std::string_view action, std::string_view path) {
  const bool damage = MeansDamage(errno);
  const absl::Status status = ErrnoError(action, path);
  return damage ? MakeError(Reason::kDamagedData, MessageOf(status)) : status;
}

// One call, since a direct read cannot go on from the ragged end of a file.
absl::StatusOr<size_t> ReadOnce(const File& file, uint64_t offset,
                                std::span<char> out) {
  while (true) {
    const ssize_t count =
        pread(file.fd(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count >= 0) return count;
    if (errno != EINTR) return ReadError("read", file.path());
  }
}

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
    TK_ASSIGN_OR_RETURN(Buffer staging, HostDevice().Allocate(kDirectBytes));
    TK_ASSIGN_OR_RETURN(
        File file,
        folder_.OpenChild(name + kPackSuffix, O_WRONLY | O_CREAT | O_EXCL));
    TryDirect(file);
    return std::make_unique<DiskPackWriter>(folder_, std::move(file),
                                            std::move(staging));
  }

  absl::StatusOr<Bytes> Read(const std::string& name, uint64_t offset,
                             size_t size) override {
    return ReadWithRoom(name, {offset, size}, 0);
  }

  absl::StatusOr<Bytes> ReadBriefly(const std::string& name, uint64_t offset,
                                    size_t size) override {
    // The host keeps buffers of a whole chunk for reuse.
    return ReadWithRoom(name, {offset, size},
                        size >= kPageAlignedBytes ? kMaxChunkBytes : 0);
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
    return file->ReadAll(kPageBytes);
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
  absl::StatusOr<Bytes> ReadWithRoom(const std::string& name, PackRange range,
                                     uint64_t room) const {
    const auto [offset, size] = range;
    TK_ASSIGN_OR_RETURN(const File file, OpenPack(name));
    const bool direct = size >= kDirectBytes;
    const uint64_t start = direct ? PageFloor(offset) : offset;
    const uint64_t end = direct ? PageCeil(offset + size) : offset + size;
    if (direct) TryDirect(file);
    TK_ASSIGN_OR_RETURN(const Buffer buffer,
                        HostDevice().Allocate(std::max(end - start, room)));
    for (uint64_t at = start; at < offset + size;) {
      TK_ASSIGN_OR_RETURN(
          const size_t count,
          ReadOnce(file, at, buffer.span().subspan(at - start, end - at)));
      at += count;
      if (at < offset + size &&
          (count == 0 || (direct && at % kPageBytes != 0))) {
        return Error(Reason::kDamagedData, "pack {} is truncated", name);
      }
    }
    return buffer.bytes().Sub(offset - start, size);
  }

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
