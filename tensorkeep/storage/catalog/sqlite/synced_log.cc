// The layout of the log is that of https://sqlite.org/fileformat2.html.

#include "tensorkeep/storage/catalog/sqlite/synced_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/damage_mark.h"
#include "tensorkeep/storage/catalog/sqlite/log_checksums.h"

namespace tensorkeep {
namespace {

constexpr const char* kLogSuffix = "-wal";
constexpr const char* kSyncedSuffix = "-synced";

template <typename T>
T NumberAt(std::string_view bytes, size_t offset) {
  T number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

// The contents of the file.
struct SyncedCount {
  uint64_t salt = 0;
  uint64_t frames = 0;
  uint64_t checksum = 0;

  std::span<char> span() {
    return {reinterpret_cast<char*>(this), sizeof *this};
  }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(this), sizeof *this};
  }
  uint64_t RightChecksum() const {
    return Checksum(bytes().substr(0, sizeof salt + sizeof frames));
  }
};

// SQLite's checksum, which runs on from the log's header through each frame.
class RunningLogSum {
 public:
  void Add(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += 8) {
      first_ += NumberAt<uint32_t>(bytes, at) + second_;
      second_ += NumberAt<uint32_t>(bytes, at + 4) + first_;
    }
  }

  // It is stored as two big-endian numbers.
  bool IsAt(std::string_view bytes, size_t offset) const {
    return __builtin_bswap64(NumberAt<uint64_t>(bytes, offset)) ==
           (uint64_t{first_} << 32 | second_);
  }

 private:
  uint32_t first_ = 0;
  uint32_t second_ = 0;
};

struct LogHeader {
  uint64_t salt = 0;
  RunningLogSum sum;
  bool sound = false;
};

absl::StatusOr<LogHeader> ReadLogHeader(const File& log) {
  std::array<char, kLogHeaderBytes> buffer{};
  TK_RETURN_IF_ERROR(log.ReadAt(0, buffer).status());
  const std::string_view bytes(buffer.data(), buffer.size());
  LogHeader header{.salt = NumberAt<uint64_t>(bytes, 16)};
  header.sum.Add(bytes.substr(0, 24));
  // Zeros have a sum of zero, but not the magic number.
  header.sound =
      bytes.starts_with("\x37\x7f\x06") && header.sum.IsAt(bytes, 24);
  return header;
}

absl::StatusOr<uint64_t> CountSoundFrames(const File& log, LogHeader header,
                                          uint64_t limit) {
  std::string buffer(kLogFrameBytes, '\0');
  const std::string_view frame = buffer;
  for (uint64_t count = 0; count < limit; ++count) {
    TK_ASSIGN_OR_RETURN(
        const size_t size,
        log.ReadAt(kLogHeaderBytes + count * kLogFrameBytes, buffer));
    header.sum.Add(frame.substr(0, 8));
    header.sum.Add(frame.substr(kLogFrameHeaderBytes));
    if (size < frame.size() || NumberAt<uint64_t>(frame, 8) != header.salt ||
        !header.sum.IsAt(frame, 16)) {
      return count;
    }
  }
  return limit;
}

absl::StatusOr<bool> HasSyncedFrames(const std::string& path) {
  TK_ASSIGN_OR_RETURN(const File file,
                      File::Open(path + kSyncedSuffix, O_RDONLY));
  SyncedCount count;
  TK_RETURN_IF_ERROR(file.ReadAt(0, count.span()).status());
  if (count.checksum != count.RightChecksum()) return true;

  TK_ASSIGN_OR_RETURN(const File log, File::Open(path + kLogSuffix, O_RDONLY));
  TK_ASSIGN_OR_RETURN(const LogHeader header, ReadLogHeader(log));
  if (!header.sound) {
    // SQLite syncs a header before it writes any frame after it.
    TK_ASSIGN_OR_RETURN(const struct stat info, log.Stat());
    return info.st_size <= kLogHeaderBytes;
  }
  if (header.salt != count.salt) return true;
  TK_ASSIGN_OR_RETURN(const uint64_t sound,
                      CountSoundFrames(log, header, count.frames));
  return sound == count.frames;
}

}  // namespace

SyncedLog::~SyncedLog() {
  if (count_.fd() >= 0 && access((path_ + kLogSuffix).c_str(), F_OK) != 0 &&
      errno == ENOENT) {
    unlink(count_.path().c_str());
  }
}

absl::Status SyncedLog::Check() const {
  const absl::StatusOr<bool> whole = HasSyncedFrames(path_);
  if (ReasonOf(whole.status()) == Reason::kFileNotFound) return {};
  if (!whole.ok() || *whole) return whole.status();
  return Error(
      Reason::kDamagedData,
      "catalog {} is damaged: its log has lost acknowledged writes; {}",
      Quote(path_), kAdviceToRecover);
}

void SyncedLog::Synced(uint64_t frames) {
  if (frames == 0) return;
  // SQLite has no lock on the log, which closing this descriptor would end.
  if (log_.fd() < 0) {
    log_ = File::Open(path_ + kLogSuffix, O_RDONLY).value_or(File());
  }
  if (count_.fd() < 0) {
    count_ =
        File::Open(path_ + kSyncedSuffix, O_WRONLY | O_CREAT).value_or(File());
  }
  const LogHeader header = ReadLogHeader(log_).value_or(LogHeader());
  if (!header.sound || (header.salt == salt_ && frames <= frames_)) return;
  salt_ = header.salt;
  frames_ = frames;
  SyncedCount count{salt_, frames_};
  count.checksum = count.RightChecksum();
  count_.WriteAt(0, count.bytes()).IgnoreError();
}

}  // namespace tensorkeep
