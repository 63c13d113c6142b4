// An open file or folder, with every system call checked.

#ifndef TENSORKEEP_BASE_FILE_H_
#define TENSORKEEP_BASE_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace tensorkeep {

// Owns its descriptor. Const methods are thread-safe. Errors name the path, and
// are kFileNotFound, kDiskFull or kIoError.
class File {
 public:
  // `flags` are open(2)'s.
  static absl::StatusOr<File> Open(const std::string& path, int flags);

  // Opens a folder, first making it and its missing parents, durably.
  static absl::StatusOr<File> MakeFolder(const std::string& path);

  File() = default;

  // Takes over `fd`. Errors will call it `path`.
  File(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}

  File(File&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  // Reads until `out` is full or the file ends, and returns the count.
  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> out) const;
  absl::Status WriteAt(uint64_t offset, std::string_view bytes) const;
  // The fragments one after another, in few system calls.
  absl::Status WriteAt(uint64_t offset,
                       std::span<const std::string_view> fragments) const;

  // kLimitExceeded if the file is longer than `max_bytes`.
  absl::StatusOr<std::string> ReadAll(size_t max_bytes) const;

  // Never call it again after a failure: the data may be gone, unreported.
  absl::Status Sync() const;

  absl::StatusOr<struct stat> Stat() const;

  // For folders: opens an entry, never following a symbolic link.
  absl::StatusOr<File> OpenChild(const std::string& name, int flags) const;

  // For folders: replaces the entry `name` with `contents`, atomically and
  // durably, by way of the entry `temporary`.
  absl::Status Replace(const std::string& name, const std::string& temporary,
                       std::string_view contents) const;

  int fd() const { return fd_; }
  const std::string& path() const { return path_; }

 private:
  static absl::StatusOr<File> OpenAt(int folder, const std::string& name,
                                     int flags, std::string path);

  int fd_ = -1;
  std::string path_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_FILE_H_
