#include "tensorkeep/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include <sys/uio.h>
#include <algorithm>
#include <climits>
#include <vector>
#include "tensorkeep/base/error.h"

namespace tensorkeep {

absl::StatusOr<File> File::OpenAt(int folder, const std::string& name,
                                  int flags, std::string path) {
  File file;
  file.path_ = std::move(path);
  file.fd_ = openat(folder, name.c_str(), flags | O_CLOEXEC, 0666);
  if (file.fd_ < 0) return ErrnoError("open", file.path_);
  return file;
}

absl::StatusOr<File> File::Open(const std::string& path, int flags) {
  return OpenAt(AT_FDCWD, path, flags, path);
}

absl::StatusOr<File> File::OpenChild(const std::string& name, int flags) const {
  return OpenAt(fd_, name, flags | O_NOFOLLOW, path_ + "/" + name);
}

absl::StatusOr<File> File::MakeFolder(const std::string& path) {
  absl::StatusOr<File> folder = Open(path, O_RDONLY | O_DIRECTORY);
  if (folder.ok()) {
    // Its maker may have died, or failed, before this sync. The parent need not
    // be readable, or on a file system that can sync.
    const auto parent = folder->OpenChild("..", O_RDONLY | O_DIRECTORY);
    if (parent.ok()) parent->Sync().IgnoreError();
  }
  if (path.empty() || path == "." ||
      ReasonOf(folder.status()) != Reason::kFileNotFound) {
    return folder;
  }
  const std::string above = std::filesystem::path(path).parent_path();
  TK_ASSIGN_OR_RETURN(const File parent,
                      MakeFolder(above.empty() ? "." : above));
  if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) {
    return ErrnoError("create", path);
  }
  TK_RETURN_IF_ERROR(parent.Sync());
  return Open(path, O_RDONLY | O_DIRECTORY);
}

File& File::operator=(File&& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<size_t> File::ReadAt(uint64_t offset,
                                    std::span<char> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t got = pread(fd_, out.data() + done, out.size() - done,
                              static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return ErrnoError("read", path_);
    if (got > 0) done += static_cast<size_t>(got);
  }
  return done;
}

absl::Status File::WriteAt(uint64_t offset, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t put = pwrite(fd_, bytes.data() + done, bytes.size() - done,
                               static_cast<off_t>(offset + done));
    if (put < 0 && errno != EINTR) return ErrnoError("write", path_);
    if (put > 0) done += static_cast<size_t>(put);
  }
  return absl::OkStatus();
}

absl::Status File::WriteAt(uint64_t offset,
                           std::span<const std::string_view> fragments) const {
  std::vector<iovec> vectors;
  for (const std::string_view fragment :
       fragments.first(std::min<size_t>(fragments.size(), IOV_MAX)))
    vectors.push_back({const_cast<char*>(fragment.data()), fragment.size()});
  const ssize_t put =
      pwritev(fd_, vectors.data(), static_cast<int>(vectors.size()),
              static_cast<off_t>(offset));
  if (put < 0 && errno != EINTR) return ErrnoError("write", path_);

  // Usually nothing is left.
  size_t written = std::max<ssize_t>(put, 0);
  for (const std::string_view fragment : fragments) {
    const size_t done = std::min(written, fragment.size());
    TK_RETURN_IF_ERROR(WriteAt(offset + done, fragment.substr(done)));
    written -= done;
    offset += fragment.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::ReadAll(size_t max_bytes) const {
  TK_ASSIGN_OR_RETURN(const struct stat info, Stat());
  const auto size = static_cast<uint64_t>(info.st_size);
  if (size > max_bytes) {
    return Error(Reason::kLimitExceeded, "{} is larger than {}", Quote(path_),
                 FormatBytes(max_bytes));
  }
  std::string bytes(size, '\0');
  TK_ASSIGN_OR_RETURN(const size_t got, ReadAt(0, bytes));
  bytes.resize(got);
  return bytes;
}

absl::Status File::Sync() const {
  return fsync(fd_) == 0 ? absl::OkStatus() : ErrnoError("sync", path_);
}

absl::StatusOr<struct stat> File::Stat() const {
  struct stat info{};
  if (fstat(fd_, &info) != 0) return ErrnoError("examine", path_);
  return info;
}

absl::Status File::Replace(const std::string& name,
                           const std::string& temporary,
                           std::string_view contents) const {
  unlinkat(fd_, temporary.c_str(), 0);  // A crash may have left one.
  TK_ASSIGN_OR_RETURN(const File file,
                      OpenChild(temporary, O_WRONLY | O_CREAT | O_EXCL));
  TK_RETURN_IF_ERROR(file.WriteAt(0, contents));
  TK_RETURN_IF_ERROR(file.Sync());
  if (renameat(fd_, temporary.c_str(), fd_, name.c_str()) != 0) {
    return ErrnoError("rename", file.path());
  }
  return Sync();
}

}  // namespace tensorkeep
