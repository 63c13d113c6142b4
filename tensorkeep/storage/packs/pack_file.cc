#include "tensorkeep/storage/packs/pack_file.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <map>
#include <utility>
#include <vector>
#include "absl/algorithm/container.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

constexpr size_t kPageBytes = 4 * kKiB;
// Smaller reads are buffered, and smaller items are written together.
constexpr size_t kDirectBytes = kPageAlignedBytes;

// The most that one system call reads. Larger ones measured no faster.
constexpr size_t kMaxReadBytes = 4 * kMiB;
// Reading over this much costs less than another call.
constexpr size_t kMaxSkippedBytes = 64 * kKiB;

uint64_t PageFloor(uint64_t bytes) { return bytes / kPageBytes * kPageBytes; }
uint64_t PageCeil(uint64_t bytes) { return RoundUp(bytes, kPageBytes); }

// Where this is refused, the same calls simply go through the page cache.
void SetDirect(const File& file, bool direct) {
  fcntl(file.fd(), F_SETFL, direct ? O_DIRECT : 0);
}

// Large items go to the disk from where they lie, and begin on a page. Small
// ones are copied together.
class DiskPackWriter final : public PackWriter {
 public:
  DiskPackWriter(const File& folder, File file, Buffer staging)
      : folder_(folder), file_(std::move(file)), staging_(std::move(staging)) {}

  absl::StatusOr<std::vector<uint64_t>> Append(
      std::span<const std::string_view> items) override {
    std::vector<uint64_t> offsets;
    for (std::string_view bytes : items) {
      const bool in_place =
          bytes.size() >= kDirectBytes &&
          reinterpret_cast<uintptr_t>(bytes.data()) % kPageBytes == 0;
      if (in_place) QueueStaged();
      offsets.push_back(size());
      if (in_place) {
        Queue(bytes.substr(0, PageFloor(bytes.size())));
        bytes.remove_prefix(PageFloor(bytes.size()));
      }
      TK_RETURN_IF_ERROR(Stage(bytes));
    }
    TK_RETURN_IF_ERROR(WriteQueued());
    return offsets;
  }

  absl::StatusOr<uint64_t> Finish() override {
    const uint64_t unpadded = size();
    QueueStaged();
    TK_RETURN_IF_ERROR(WriteQueued());
    if (ftruncate(file_.fd(), static_cast<off_t>(unpadded)) != 0) {
      return ErrnoError("truncate", file_.path());
    }
    TK_RETURN_IF_ERROR(file_.Sync());
    TK_RETURN_IF_ERROR(folder_.Sync());
    return unpadded;
  }

 private:
  uint64_t size() const { return queued_end_ + (staged_end_ - staged_start_); }

  absl::Status Stage(std::string_view bytes) {
    while (!bytes.empty()) {
      if (staged_end_ == staging_.size()) {
        QueueStaged();
        TK_RETURN_IF_ERROR(WriteQueued());
      }
      const size_t count = bytes.copy(staging_.data() + staged_end_,
                                      staging_.size() - staged_end_);
      bytes.remove_prefix(count);
      staged_end_ += count;
    }
    return absl::OkStatus();
  }

  // Pads to a whole page.
  void QueueStaged() {
    const size_t end = PageCeil(staged_end_);
    std::fill(staging_.data() + staged_end_, staging_.data() + end, 0);
    Queue({staging_.data() + staged_start_, end - staged_start_});
    staged_start_ = staged_end_ = end;
  }

  void Queue(std::string_view pages) {
    if (!pages.empty()) queued_.push_back(pages);
    queued_end_ += pages.size();
  }

  absl::Status WriteQueued() {
    if (queued_.empty()) return absl::OkStatus();
    TK_RETURN_IF_ERROR(file_.WriteAt(std::exchange(written_, queued_end_),
                                     std::exchange(queued_, {})));
    staged_end_ -= staged_start_;
    std::memmove(staging_.data(),
                 staging_.data() + std::exchange(staged_start_, 0),
                 staged_end_);
    return absl::OkStatus();
  }

  const File& folder_;
  File file_;
  uint64_t written_ = 0;
  std::vector<std::string_view> queued_;  // Whole pages, which follow those.
  uint64_t queued_end_ = 0;
  // What follows those in turn. The part before it is queued.
  Buffer staging_;
  size_t staged_start_ = 0;
  size_t staged_end_ = 0;
};

// Whether the disk can fill a buffer of the range's own.
bool StandsAlone(const PackRange& range) {
  return range.size >= kDirectBytes && range.offset % kPageBytes == 0;
}

// How many from the front are read in one call.
size_t CountTogether(std::span<const PackRange> ranges) {
  size_t count = 1;
  while (count < ranges.size() &&
         ranges[count].end() - ranges.front().offset <= kMaxReadBytes &&
         ranges[count].offset - ranges[count - 1].end() <= kMaxSkippedBytes) {
    ++count;
  }
  return count;
}

// One read of a stretch of a file: into a buffer for each range that stands
// alone, and one for each gap between those.
class ScatteredRead {
 public:
  // Returns where the file ended, if that was before the ranges did.
  absl::StatusOr<uint64_t> Run(const File& file,
                               std::span<const PackRange> ranges) {
    direct_ = ranges.back().end() - ranges.front().offset >= kDirectBytes;
    const uint64_t start =
        direct_ ? PageFloor(ranges.front().offset) : ranges.front().offset;
    end_ = start;
    for (const PackRange& range : ranges) {
      if (!StandsAlone(range)) continue;
      TK_RETURN_IF_ERROR(ExtendTo(range.offset));
      TK_RETURN_IF_ERROR(ExtendTo(PageCeil(range.end())));
    }
    TK_RETURN_IF_ERROR(ExtendTo(direct_ ? PageCeil(ranges.back().end())
                                        : ranges.back().end()));

    std::vector<iovec> vectors;
    vectors.reserve(buffers_.size());
    for (const auto& [offset, buffer] : buffers_)
      vectors.push_back({buffer.data(), buffer.size()});
    SetDirect(file, direct_);
    // One call, since a direct read cannot go on from the ragged end of a file.
    while (true) {
      const ssize_t count =
          preadv(file.fd(), vectors.data(), static_cast<int>(vectors.size()),
                 static_cast<off_t>(start));
      if (count >= 0) return start + count;
      if (errno != EINTR) return ReadError("read", file.path());
    }
  }

  // It is copied unless it `may_share` the buffer that it lies in.
  absl::StatusOr<Bytes> Take(const PackRange& range, bool may_share) const {
    if (Bytes bytes = From(range.offset).Sub(0, range.size);
        may_share && bytes.size() == range.size)
      return bytes;
    TK_ASSIGN_OR_RETURN(const Buffer copy, HostDevice().Allocate(range.size));
    for (size_t done = 0; done < range.size;)
      done += From(range.offset + done)
                  .view()
                  .copy(copy.data() + done, range.size - done);
    return copy.bytes();
  }

 private:
  absl::Status ExtendTo(uint64_t end) {
    if (end <= end_) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const Buffer buffer,
                        HostDevice().Allocate(std::max(
                            end - end_, direct_ ? kPageAlignedBytes : 0)));
    buffers_[end_] = buffer.Sub(0, end - end_);
    end_ = end;
    return absl::OkStatus();
  }

  // To the end of its buffer.
  Bytes From(uint64_t offset) const {
    const auto& [start, buffer] = *std::prev(buffers_.upper_bound(offset));
    return buffer.bytes().Sub(offset - start, buffer.size());
  }

  bool direct_ = false;
  std::map<uint64_t, Buffer> buffers_;  // By offset.
  uint64_t end_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackWriter>> WriteToPackFile(const File& folder,
                                                            File file) {
  TK_ASSIGN_OR_RETURN(Buffer staging, HostDevice().Allocate(kMaxChunkBytes));
  SetDirect(file, true);
  return std::make_unique<DiskPackWriter>(folder, std::move(file),
                                          std::move(staging));
}

absl::Status ReadPackFile(const File& file, std::string_view name,
                          std::span<const PackRange> ranges,
                          PackStore::RangeSink take) {
  for (size_t next = 0; next < ranges.size();) {
    const std::span<const PackRange> some =
        ranges.subspan(next, CountTogether(ranges.subspan(next)));
    ScatteredRead read;
    TK_ASSIGN_OR_RETURN(const uint64_t reached, read.Run(file, some));
    for (const PackRange& range : some) {
      if (range.end() > reached)
        return Error(Reason::kDamagedData, "pack {} is truncated", name);
      TK_ASSIGN_OR_RETURN(Bytes bytes,
                          read.Take(range, range.brief || StandsAlone(range) ||
                                               some.size() == 1));
      take(next++, std::move(bytes));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadError(std::string_view action, std::string_view path) {
  // EUCLEAN is how ext4 and XFS report their corruption.
  constexpr std::array kErrors = {EIO,   EBADMSG, EUCLEAN, EACCES,
                                  EPERM, EISDIR,  ELOOP};
  const bool damage = absl::c_linear_search(kErrors, errno);
  const absl::Status status = ErrnoError(action, path);
  return damage ? MakeError(Reason::kDamagedData, MessageOf(status)) : status;
}

}  // namespace tensorkeep
