#include "tensorkeep/storage/catalog/sqlite/log_checksums.h"

#include <algorithm>
#include <map>

#include "absl/functional/function_ref.h"
#include "tensorkeep/base/digest.h"

namespace tensorkeep {
namespace {

// Visits each frame whose page the range touches. If the range holds the whole
// page, `start` is where in it that lies.
void ForEachLogPage(
    int64_t offset, size_t size,
    absl::FunctionRef<void(size_t frame, std::optional<size_t> start)> visit) {
  const int64_t end = offset + static_cast<int64_t>(size);
  for (int64_t frame =
           std::max<int64_t>(0, offset - kLogHeaderBytes) / kLogFrameBytes;
       ; ++frame) {
    const int64_t page =
        kLogHeaderBytes + frame * kLogFrameBytes + kLogFrameHeaderBytes;
    if (page >= end) return;
    std::optional<size_t> start;
    if (page >= offset && page + kSqlitePageBytes <= end) start = page - offset;
    visit(frame, start);
  }
}

}  // namespace

std::shared_ptr<LogChecksums> LogChecksums::Of(const std::string& path) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto& open = *new std::map<std::string, std::weak_ptr<LogChecksums>>;
  const absl::MutexLock lock(&mutex);
  std::erase_if(open, [](const auto& log) { return log.second.expired(); });
  std::shared_ptr<LogChecksums> log = open[path].lock();
  if (log == nullptr) open[path] = log = std::make_shared<LogChecksums>();
  return log;
}

void LogChecksums::Wrote(int64_t offset, std::string_view bytes) {
  ForEachLogPage(offset, bytes.size(), [&](size_t frame, auto start) {
    std::optional<uint64_t> checksum;
    if (start) checksum = Checksum(bytes.substr(*start, kSqlitePageBytes));
    const absl::MutexLock lock(&mutex_);
    At(frame) = checksum;
  });
}

void LogChecksums::Forget(int64_t offset, size_t size) {
  ForEachLogPage(offset, size, [&](size_t frame, auto /*start*/) {
    const absl::MutexLock lock(&mutex_);
    At(frame).reset();
  });
}

bool LogChecksums::Match(int64_t offset, std::string_view bytes) {
  bool same = true;
  ForEachLogPage(offset, bytes.size(), [&](size_t frame, auto start) {
    if (!start) return;
    const uint64_t checksum = Checksum(bytes.substr(*start, kSqlitePageBytes));
    const absl::MutexLock lock(&mutex_);
    std::optional<uint64_t>& known = At(frame);
    if (!known) known = checksum;
    same = same && known == checksum;
  });
  return same;
}

std::optional<uint64_t>& LogChecksums::At(size_t frame) {
  if (frame >= by_frame_.size()) by_frame_.resize(frame + 1);
  return by_frame_[frame];
}

}  // namespace tensorkeep
