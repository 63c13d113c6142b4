#include "tensorkeep/storage/store/disk_cache.h"

#include <fcntl.h>

#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/record.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

// Whole pages, so that no write has to read first.
constexpr uint64_t kCacheSlotBytes = 4 * kKiB;

// Each takes about 200 bytes of memory.
constexpr size_t kMaxCachedChunks = 1'000'000;

constexpr size_t kCacheWriters = 2;

constexpr const char* kCacheName = "/chunk-cache";
constexpr const char* kCacheIndexName = "/chunk-cache.index";

// Positions do not depend on the capacity, which may change between two
// servers.
constexpr uint64_t kLapBytes = uint64_t{1} << 42;

Digest CachedNameOf(const ChunkKey& key) {
  return Digest::Of(std::string(key.second.bytes()) + key.first);
}

struct CacheIndexEntry {
  static constexpr size_t kBytes = Digest::kBytes + 3 * sizeof(uint64_t);

  static std::optional<CacheIndexEntry> Decode(std::string_view bytes,
                                               uint64_t place) {
    RecordReader in(bytes);
    const CacheIndexEntry entry{in.Hash(), in.Fixed(), in.Fixed(), place};
    return entry.Encode() == bytes ? std::optional(entry) : std::nullopt;
  }

  std::string Encode() const {
    RecordWriter out;
    out.Hash(name);
    out.Fixed(position);
    out.Fixed(size);
    out.Fixed(Checksum(out.bytes()));
    return std::move(out).Take();
  }

  Digest name;
  uint64_t position = 0;
  uint64_t size = 0;
  uint64_t place = 0;  // In the index. Not stored.
};

absl::StatusOr<File> OpenWithin(const std::string& path, uint64_t max_bytes) {
  TK_ASSIGN_OR_RETURN(File file,
                      File::Open(path, O_RDWR | O_CREAT | O_NOFOLLOW));
  TK_ASSIGN_OR_RETURN(const struct stat info, file.Stat());
  if (fchmod(file.fd(), 0600) != 0 ||
      (std::cmp_greater(info.st_size, max_bytes) &&
       ftruncate(file.fd(), static_cast<off_t>(max_bytes)) != 0))
    return ErrnoError("take over", path);
  return file;
}

uint64_t MaxChunksFor(uint64_t capacity) {
  return std::clamp<uint64_t>(capacity / kCacheSlotBytes, 1, kMaxCachedChunks);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskCache>> DiskCache::Open(
    const std::string& folder, uint64_t capacity, uint64_t max_backlog) {
  capacity = std::min(capacity, kLapBytes - kCacheSlotBytes);
  TK_ASSIGN_OR_RETURN(File file, OpenWithin(folder + kCacheName, capacity));
  TK_ASSIGN_OR_RETURN(
      File index, OpenWithin(folder + kCacheIndexName,
                             MaxChunksFor(capacity) * CacheIndexEntry::kBytes));
  std::unique_ptr<DiskCache> cache(
      new DiskCache(std::move(file), std::move(index), capacity, max_backlog));
  cache->LoadIndex();
  return cache;
}

uint64_t DiskCache::SizeIn(const std::string& folder) {
  struct stat info{};
  return stat((folder + kCacheName).c_str(), &info) == 0 ? info.st_size : 0;
}

DiskCache::DiskCache(File file, File index, uint64_t capacity,
                     uint64_t max_backlog)
    : file_(std::move(file)),
      index_(std::move(index)),
      direct_(File::Open(file_.path(), O_WRONLY | O_DIRECT)),
      capacity_(capacity),
      max_chunks_(MaxChunksFor(capacity)),
      max_backlog_(max_backlog),
      writers_(kCacheWriters) {}

void DiskCache::LoadIndex() {
  constexpr size_t kBytes = CacheIndexEntry::kBytes;
  const std::string bytes = index_.ReadAll(max_chunks_ * kBytes).value_or("");
  std::vector<CacheIndexEntry> entries;
  for (size_t place = 0; place < bytes.size() / kBytes; ++place) {
    const auto entry = CacheIndexEntry::Decode(
        std::string_view{bytes}.substr(place * kBytes, kBytes), place);
    if (entry) entries.push_back(*entry);
  }
  std::ranges::sort(entries, {}, &CacheIndexEntry::position);
  const absl::MutexLock lock(&mutex_);
  for (const auto& [name, position, size, place] : entries) {
    Occupy(name, position, size);
    if (position % kLapBytes + size <= capacity_) written_[name] = position;
    next_entry_ = place + 1;
  }
}

void DiskCache::Put(const ChunkKey& key, Bytes bytes) {
  const Digest name = CachedNameOf(key);
  const uint64_t size = RoundUp(bytes.size(), kCacheSlotBytes);
  {
    const absl::MutexLock lock(&mutex_);
    if (size == 0 || size > capacity_ || backlog_size_ + size > max_backlog_ ||
        !backlog_.try_emplace(name, bytes).second) {
      return;
    }
    backlog_size_ += size;
  }
  writers_.Run([this, name, size, bytes = std::move(bytes)] {
    Store(name, bytes.view());
    const absl::MutexLock lock(&mutex_);
    backlog_.erase(name);
    backlog_size_ -= size;
  });
}

void DiskCache::Flush() {
  const absl::MutexLock lock(&mutex_);
  mutex_.Await(absl::Condition(
      +[](const uint64_t* size) { return *size == 0; },
      &std::as_const(backlog_size_)));
}

bool DiskCache::Contains(const ChunkKey& key) {
  const Digest name = CachedNameOf(key);
  const absl::MutexLock lock(&mutex_);
  return backlog_.contains(name) || written_.contains(name);
}

std::optional<Bytes> DiskCache::Get(const ChunkKey& key, const ChunkRef& ref) {
  const Digest name = CachedNameOf(key);
  {
    const absl::MutexLock lock(&mutex_);
    if (const auto found = backlog_.find(name); found != backlog_.end()) {
      return found->second;
    }
  }
  const std::optional<Position> position = Find(name);
  if (!position) return std::nullopt;
  const absl::StatusOr<Buffer> buffer = HostDevice().Allocate(ref.size);
  if (!buffer.ok()) return std::nullopt;
  Bytes bytes = buffer->bytes();
  if (file_.ReadAt(*position % kLapBytes, buffer->span()).value_or(0) ==
          ref.size &&
      Checksum(bytes.view()) == ref.checksum && Find(name) == position) {
    bytes.set_checksum(ref.checksum);
    return bytes;
  }
  const absl::MutexLock lock(&mutex_);
  Forget(name, *position);
  return std::nullopt;
}

void DiskCache::Store(const Digest& name, std::string_view bytes) {
  const Position position =
      Reserve(name, RoundUp(bytes.size(), kCacheSlotBytes));
  if (!WriteAt(position % kLapBytes, bytes).ok()) return;
  const absl::MutexLock lock(&mutex_);
  // The ring may have come round meanwhile.
  if (position >= order_.front().first) written_[name] = position;
}

// The chunk is in memory already, and a second copy there costs as much as
// receiving it did.
absl::Status DiskCache::WriteAt(uint64_t offset, std::string_view bytes) const {
  const size_t pages = bytes.size() / kCacheSlotBytes * kCacheSlotBytes;
  if (pages >= kPageAlignedBytes && direct_.ok() &&
      direct_->WriteAt(offset, bytes.substr(0, pages)).ok()) {
    return file_.WriteAt(offset + pages, bytes.substr(pages));
  }
  return file_.WriteAt(offset, bytes);
}

std::optional<DiskCache::Position> DiskCache::Find(const Digest& name) {
  const absl::MutexLock lock(&mutex_);
  const auto found = written_.find(name);
  if (found == written_.end()) return std::nullopt;
  return found->second;
}

// The entry goes first, so that the next server does not look there for what is
// overwritten.
DiskCache::Position DiskCache::Reserve(const Digest& name, uint64_t size) {
  CacheIndexEntry entry{.name = name, .size = size};
  {
    const absl::MutexLock lock(&mutex_);
    entry.position =
        end_ % kLapBytes + size > capacity_ ? RoundUp(end_, kLapBytes) : end_;
    entry.place = next_entry_++ % max_chunks_;
    Occupy(name, entry.position, size);
  }
  index_.WriteAt(entry.place * CacheIndexEntry::kBytes, entry.Encode())
      .IgnoreError();
  return entry.position;
}

void DiskCache::Occupy(const Digest& name, Position position, uint64_t size) {
  order_.emplace_back(position, name);
  end_ = position + size;
  while (end_ - order_.front().first > kLapBytes ||
         order_.size() > max_chunks_) {
    Forget(order_.front().second, order_.front().first);
    order_.pop_front();
  }
}

void DiskCache::Forget(const Digest& name, Position position) {
  const auto found = written_.find(name);
  if (found != written_.end() && found->second == position) {
    written_.erase(found);
  }
}

}  // namespace tensorkeep
