// Preloaded into a server, this writes a trace of every system call that
// changes something under the folder $FAULTY_DISK/root, and makes a chosen one
// fail. disk.py sets it up, and reads the trace.
//
// Each such call is a step, and steps run one at a time. A step in the trace is
// a line, "CALL ERRNO OFFSET SIZE PATH DATA_SIZE", and then its data: the bytes
// written, or a rename's target. Syncs are only traced, since it is disk.py
// that decides what a power cut leaves.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace {

// NOLINTBEGIN(google-runtime-int): the type of syscall(2).
using Result = long;
// NOLINTEND(google-runtime-int)

enum class Fault : int64_t {
  kNone,
  kIoError,     // One step fails with EIO.
  kFull,        // A write stops halfway, and all that needs space then fails.
  kShortWrite,  // A write stops halfway, and that is all.
};

// Shared with disk.py, and so it outlives a server.
struct Control {
  std::atomic<int64_t> steps;
  std::atomic<Fault> fault;
  std::atomic<int64_t> fault_from;  // It hits the first step that it can.
  std::atomic<int64_t> fault_step;  // Where it did; -1 until then.
};

struct Step {
  std::string_view call;
  std::optional<std::string> path;  // From the root; absent if outside it.
  int64_t offset = 0;
  int64_t size = 0;
  std::string_view data;
};

std::string PathOfDescriptor(int fd) {
  std::error_code ignored;
  return std::filesystem::read_symlink(
      fd == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/" + std::to_string(fd),
      ignored);
}

class Disk {
 public:
  static Disk& Get() {
    static Disk& disk = *new Disk;  // Calls go on during the exit.
    return disk;
  }

  std::optional<std::string> Find(int fd) const {
    if (fd <= STDERR_FILENO) return std::nullopt;
    const std::string path = PathOfDescriptor(fd);
    return path.ends_with(" (deleted)") ? std::nullopt : Within(path);
  }

  std::optional<std::string> Find(int folder, const char* name) const {
    return Within((std::filesystem::path(PathOfDescriptor(folder)) / name)
                      .lexically_normal());
  }

  // `call` is given the size to write.
  template <typename Call>
  Result Run(Step step, Call call) {
    if (!step.path) return call(step.size);
    const std::scoped_lock lock(mutex_);
    int error = Inject(step);
    const Result result = error == 0 ? call(step.size) : -1;
    if (error == 0 && result < 0) {
      // A name that is missing, or is there already, changes nothing.
      if (errno == ENOENT || errno == EEXIST) return result;
      error = errno;
    }
    if (step.call == "write") {
      step.data = step.data.substr(0, error == 0 ? result : 0);
    }
    Trace(step, error);
    if (error != 0) errno = error;
    return result;
  }

 private:
  Disk() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables.
    const char* folder = std::getenv("FAULTY_DISK");
    if (folder == nullptr) std::abort();
    const auto open_own = [&](const char* name, int flags) {
      return static_cast<int>(syscall(SYS_openat, AT_FDCWD,
                                      (std::string(folder) + name).c_str(),
                                      flags | O_CLOEXEC));
    };
    root_ = std::string(folder) + "/root";
    trace_ = open_own("/trace", O_WRONLY | O_APPEND);
    void* shared = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE,
                        MAP_SHARED, open_own("/control", O_RDWR), 0);
    if (trace_ < 0 || shared == MAP_FAILED) std::abort();
    control_ = static_cast<Control*>(shared);
  }

  std::optional<std::string> Within(const std::string& path) const {
    if (path == root_) return ".";
    if (!path.starts_with(root_ + "/")) return std::nullopt;
    return path.substr(root_.size() + 1);
  }

  // Returns the error to fail with, if any. It may shorten a write.
  int Inject(Step& step) {
    const Fault fault = control_->fault;
    if (fault == Fault::kNone || control_->steps < control_->fault_from) {
      return 0;
    }
    const bool writes = step.call == "write";
    const bool needs_space = writes || step.call == "create" ||
                             step.call == "mkdir" || step.call == "allocate";
    if (control_->fault_step >= 0) {
      return fault == Fault::kFull && needs_space ? ENOSPC : 0;
    }
    // Direct writes stop only between pages.
    constexpr int64_t kPage = 4096;
    const int64_t half = step.size / 2;
    const int64_t shorter = half < kPage ? half : half / kPage * kPage;
    const bool direct = step.path->ends_with(".pack");
    const bool shortens = writes && shorter >= (direct ? kPage : 1);
    if (fault == Fault::kShortWrite && !shortens) return 0;
    if (fault == Fault::kFull && !needs_space && step.call != "sync") return 0;

    control_->fault_step = control_->steps.load();
    if (fault == Fault::kIoError) return EIO;
    if (!shortens) return ENOSPC;
    step.size = shorter;
    return 0;
  }

  void Trace(const Step& step, int error) {
    std::string entry(step.call);
    for (const int64_t number : {int64_t{error}, step.offset, step.size}) {
      entry += " " + std::to_string(number);
    }
    entry += " " + *step.path + " " + std::to_string(step.data.size()) + "\n";
    entry += step.data;
    if (syscall(SYS_write, trace_, entry.data(), entry.size()) !=
        std::ssize(entry)) {
      std::abort();
    }
    ++control_->steps;
  }

  std::string root_;
  int trace_ = -1;
  Control* control_ = nullptr;
  std::mutex mutex_;
};

template <typename... Args>
int Pass(const Step& step, Result number, Args... args) {
  return static_cast<int>(Disk::Get().Run(
      step, [&](int64_t /*size*/) { return syscall(number, args...); }));
}

template <typename... Args>
std::optional<std::string> Find(Args... args) {
  return Disk::Get().Find(args...);
}

}  // namespace

// These have names of our own, so as not to clash with libc's declarations.
extern "C" {

int OpenAt(int folder, const char* name, int flags, mode_t mode) {
  Step step;
  if ((flags & (O_CREAT | O_TRUNC)) != 0) {
    const bool exists = faccessat(folder, name, F_OK, 0) == 0;
    if (!exists) step = {"create", Find(folder, name)};
    if (exists && (flags & O_TRUNC) != 0)
      step = {"truncate", Find(folder, name)};
  }
  return Pass(step, SYS_openat, folder, name, flags, mode);
}

int Open(const char* name, int flags, mode_t mode) {
  return OpenAt(AT_FDCWD, name, flags, mode);
}

ssize_t WriteAt(int fd, const char* data, size_t size, off_t offset) {
  return Disk::Get().Run(
      {"write", Find(fd), offset, static_cast<int64_t>(size), {data, size}},
      [&](int64_t count) {
        return syscall(SYS_pwrite64, fd, data, count, offset);
      });
}

ssize_t WriteVectorsAt(int fd, const iovec* vectors, int count, off_t offset) {
  std::string data;
  for (const iovec& vector : std::span(vectors, count)) {
    data.append(static_cast<const char*>(vector.iov_base), vector.iov_len);
  }
  // A direct write must come from the start of a page.
  struct alignas(4096) Page {
    std::array<char, 4096> bytes;
  };
  std::vector<Page> pages(data.size() / sizeof(Page) + 1);
  char* aligned = reinterpret_cast<char*>(pages.data());
  return WriteAt(fd, aligned, data.copy(aligned, data.size()), offset);
}

int Truncate(int fd, off_t size) {
  return Pass({"truncate", Find(fd), 0, size}, SYS_ftruncate, fd, size);
}

int Allocate(int fd, int mode, off_t offset, off_t size) {
  // Of the modes, only the plain one changes the file's size.
  return Pass({"allocate", Find(fd), 0, mode == 0 ? offset + size : 0},
              SYS_fallocate, fd, mode, offset, size);
}

int PosixAllocate(int fd, off_t offset, off_t size) {
  return Allocate(fd, 0, offset, size) == 0 ? 0 : errno;
}

int Sync(int fd) {
  return static_cast<int>(
      Disk::Get().Run({"sync", Find(fd)}, [](int64_t /*size*/) { return 0; }));
}

int RenameAt(int folder, const char* name, int to_folder, const char* to) {
  const std::string target = Find(to_folder, to).value_or("");
  return Pass({"rename", Find(folder, name), 0, 0, target}, SYS_renameat2,
              folder, name, to_folder, to, 0);
}

int Rename(const char* name, const char* to) {
  return RenameAt(AT_FDCWD, name, AT_FDCWD, to);
}

int RemoveAt(int folder, const char* name, int flags) {
  const bool exists = faccessat(folder, name, F_OK, 0) == 0;
  return Pass({"remove", exists ? Find(folder, name) : std::nullopt},
              SYS_unlinkat, folder, name, flags);
}

int Remove(const char* name) { return RemoveAt(AT_FDCWD, name, 0); }

int MakeFolderAt(int folder, const char* name, mode_t mode) {
  // That is no step. A sanitizer asks it for its reports, before malloc works.
  if (syscall(SYS_faccessat, folder, name, F_OK) == 0) {
    errno = EEXIST;
    return -1;
  }
  return Pass({"mkdir", Find(folder, name)}, SYS_mkdirat, folder, name, mode);
}

int MakeFolder(const char* name, mode_t mode) {
  return MakeFolderAt(AT_FDCWD, name, mode);
}

// disk.py notices a change that was made by a call which is not in this list.
#define TK_REPLACE(name, function)                    \
  decltype(function) function##_##name __asm__(#name) \
      __attribute__((alias(#function)))

// NOLINTBEGIN(readability-identifier-naming)
TK_REPLACE(open, Open);
TK_REPLACE(open64, Open);
TK_REPLACE(openat, OpenAt);
TK_REPLACE(openat64, OpenAt);
TK_REPLACE(pwrite, WriteAt);
TK_REPLACE(pwrite64, WriteAt);
TK_REPLACE(pwritev, WriteVectorsAt);
TK_REPLACE(pwritev64, WriteVectorsAt);
TK_REPLACE(ftruncate, Truncate);
TK_REPLACE(ftruncate64, Truncate);
TK_REPLACE(fallocate, Allocate);
TK_REPLACE(fallocate64, Allocate);
TK_REPLACE(posix_fallocate, PosixAllocate);
TK_REPLACE(posix_fallocate64, PosixAllocate);
TK_REPLACE(fsync, Sync);
TK_REPLACE(fdatasync, Sync);
TK_REPLACE(rename, Rename);
TK_REPLACE(renameat, RenameAt);
TK_REPLACE(unlink, Remove);
TK_REPLACE(unlinkat, RemoveAt);
TK_REPLACE(mkdir, MakeFolder);
TK_REPLACE(mkdirat, MakeFolderAt);
// NOLINTEND(readability-identifier-naming)

}  // extern "C"
