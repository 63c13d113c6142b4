#include "tensorkeep/storage/store/disk_cache.h"

#include <fcntl.h>

#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <array>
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

DiskCache::Name CachedNameOf(const ChunkKey& key) {
  return {DiskCache::TagOf(key.first), key.second};
}

// A compressed chunk is always smaller than the plain one.
std::optional<StoredChunk> IfSound(Bytes bytes, const ChunkRef& ref) {
  StoredChunk chunk{bytes.size() == ref.size ? kPlainCodec : kCompressedCodec,
                    std::move(bytes)};
  if (!chunk.IsSound(ref)) return std::nullopt;
  if (chunk.codec == kPlainCodec) chunk.bytes.set_checksum(ref.checksum);
  return chunk;
}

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

struct DiskCache::IndexEntry {
  static constexpr size_t kBytes = Digest::kBytes + 4 * sizeof(uint64_t);

  static std::optional<IndexEntry> Decode(std::string_view bytes,
                                          uint64_t place) {
    RecordReader in(bytes);
    const IndexEntry entry{
        {in.Fixed(), in.Hash()}, {in.Fixed(), in.Fixed()}, place};
    return entry.Encode() == bytes && entry.slot.size <= kMaxChunkBytes
               ? std::optional(entry)
               : std::nullopt;
  }

  std::string Encode() const {
    RecordWriter out;
    out.Fixed(name.first);
    out.Hash(name.second);
    out.Fixed(slot.position);
    out.Fixed(slot.size);
    out.Fixed(Checksum(out.bytes()));
    return std::move(out).Take();
  }

  Position position() const { return slot.position; }
  uint64_t offset() const { return slot.position % kLapBytes; }

  Name name;
  Slot slot;
  uint64_t place = 0;  // In the index. Not stored.
};

absl::StatusOr<std::unique_ptr<DiskCache>> DiskCache::Open(
    const std::string& folder, uint64_t capacity, uint64_t max_backlog) {
  capacity = std::min(capacity, kLapBytes - kCacheSlotBytes);
  TK_ASSIGN_OR_RETURN(File file, OpenWithin(folder + kCacheName, capacity));
  TK_ASSIGN_OR_RETURN(File index,
                      OpenWithin(folder + kCacheIndexName,
                                 MaxChunksFor(capacity) * IndexEntry::kBytes));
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

DiskCache::SpaceTag DiskCache::TagOf(std::string_view space) {
  return RecordReader(Digest::Of(space).bytes()).Fixed();
}

void DiskCache::LoadIndex() {
  constexpr size_t kBytes = IndexEntry::kBytes;
  const std::string bytes = index_.ReadAll(max_chunks_ * kBytes).value_or("");
  std::vector<IndexEntry> entries;
  for (size_t place = 0; place < bytes.size() / kBytes; ++place) {
    const auto entry = IndexEntry::Decode(
        std::string_view{bytes}.substr(place * kBytes, kBytes), place);
    if (entry) entries.push_back(*entry);
  }
  std::ranges::sort(entries, {}, &IndexEntry::position);
  const absl::MutexLock lock(&mutex_);
  for (const IndexEntry& entry : entries) {
    Occupy(entry.name, entry.slot);
    if (entry.offset() + entry.slot.size <= capacity_)
      written_[entry.name] = entry.slot;
    next_entry_ = entry.place + 1;
  }
}

void DiskCache::Put(const ChunkKey& key, Bytes stored) {
  const Name name = CachedNameOf(key);
  const uint64_t size = RoundUp(stored.size(), kCacheSlotBytes);
  {
    const absl::MutexLock lock(&mutex_);
    if (size == 0 || size > capacity_ || backlog_size_ + size > max_backlog_ ||
        !backlog_.try_emplace(name, stored).second) {
      return;
    }
    backlog_size_ += size;
  }
  writers_.Run([this, name, size, stored = std::move(stored)] {
    Store(name, stored.view());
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
  const Name name = CachedNameOf(key);
  const absl::MutexLock lock(&mutex_);
  return backlog_.contains(name) || written_.contains(name);
}

std::optional<StoredChunk> DiskCache::Get(const ChunkKey& key,
                                          const ChunkRef& ref) {
  const Name name = CachedNameOf(key);
  std::optional<Bytes> bytes;
  if (const absl::MutexLock lock(&mutex_); backlog_.contains(name))
    bytes = backlog_.at(name);
  if (bytes) return IfSound(*std::move(bytes), ref);

  const std::optional<Slot> slot = Find(name);
  if (!slot) return std::nullopt;
  bytes = Read(*slot);
  std::optional<StoredChunk> chunk =
      bytes ? IfSound(*std::move(bytes), ref) : std::nullopt;
  // If the ring has come round meanwhile, the bytes may be another namespace's.
  if (const std::optional<Slot> still = Find(name);
      chunk && still && still->position == slot->position)
    return chunk;
  const absl::MutexLock lock(&mutex_);
  Forget(name, slot->position);
  return std::nullopt;
}

std::vector<DiskCache::Name> DiskCache::List() {
  std::vector<Name> names;
  {
    const absl::MutexLock lock(&mutex_);
    names.reserve(written_.size() + backlog_.size());
    for (const auto& [name, slot] : written_) names.push_back(name);
    for (const auto& [name, bytes] : backlog_) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

absl::Status DiskCache::Erase(std::span<const Name> names) {
  const absl::MutexLock alone(&writing_);
  std::vector<IndexEntry> kept;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Name& name : names) {
      written_.erase(name);
      backlog_.erase(name);
    }
    kept.reserve(written_.size());
    for (const auto& [name, slot] : written_) kept.push_back({name, slot});
    next_entry_ = kept.size();
  }
  std::ranges::sort(kept, {}, &IndexEntry::position);
  std::string index;
  for (const IndexEntry& entry : kept) index += entry.Encode();
  // First, since on a full disk that makes room for the index.
  TK_RETURN_IF_ERROR(PunchAround(std::move(kept)));
  TK_RETURN_IF_ERROR(index_.WriteAt(0, index));
  if (ftruncate(index_.fd(), std::ssize(index)) != 0)
    return ErrnoError("truncate", index_.path());
  return index_.Sync();
}

absl::Status DiskCache::PunchAround(std::vector<IndexEntry> kept) const {
  std::ranges::sort(kept, {}, &IndexEntry::offset);
  kept.push_back({.slot = {.position = capacity_}});
  uint64_t start = 0;
  for (const IndexEntry& next : kept) {
    if (start < next.offset() &&
        fallocate(file_.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(start),
                  static_cast<off_t>(next.offset() - start)) != 0) {
      return ErrnoError("erase a part of", file_.path());
    }
    start = next.offset() + RoundUp(next.slot.size, kCacheSlotBytes);
  }
  return file_.Sync();
}

void DiskCache::Store(const Name& name, std::string_view bytes) {
  const absl::ReaderMutexLock shared(&writing_);
  // It may have been erased while it waited.
  if (const absl::MutexLock lock(&mutex_); !backlog_.contains(name)) return;
  const Position position = Reserve(name, bytes.size());
  if (!WriteAt(position % kLapBytes, bytes).ok()) return;
  const absl::MutexLock lock(&mutex_);
  // The ring may have come round meanwhile.
  if (position >= order_.front().first)
    written_[name] = {position, bytes.size()};
}

// The chunk is in memory already, and a second copy there costs as much as
// receiving it did. Its last page is filled up, to leave nothing of an older
// one.
absl::Status DiskCache::WriteAt(uint64_t offset, std::string_view bytes) const {
  static constexpr std::array<char, kCacheSlotBytes> kZeros{};
  const size_t pages = bytes.size() / kCacheSlotBytes * kCacheSlotBytes;
  if (pages >= kPageAlignedBytes && direct_.ok() &&
      direct_->WriteAt(offset, bytes.substr(0, pages)).ok()) {
    offset += pages;
    bytes.remove_prefix(pages);
  }
  const std::string_view padding(
      kZeros.data(), RoundUp(bytes.size(), kCacheSlotBytes) - bytes.size());
  return file_.WriteAt(offset, std::array{bytes, padding});
}

std::optional<DiskCache::Slot> DiskCache::Find(const Name& name) {
  const absl::MutexLock lock(&mutex_);
  const auto found = written_.find(name);
  if (found == written_.end()) return std::nullopt;
  return found->second;
}

std::optional<Bytes> DiskCache::Read(const Slot& slot) const {
  const absl::StatusOr<Buffer> buffer = HostDevice().Allocate(slot.size);
  if (!buffer.ok() ||
      file_.ReadAt(slot.position % kLapBytes, buffer->span()).value_or(0) !=
          slot.size)
    return std::nullopt;
  return buffer->bytes();
}

// The entry goes first, so that the next server does not look there for what is
// overwritten.
DiskCache::Position DiskCache::Reserve(const Name& name, uint64_t size) {
  IndexEntry entry{name, {.size = size}};
  {
    const absl::MutexLock lock(&mutex_);
    const bool fits =
        end_ % kLapBytes + RoundUp(size, kCacheSlotBytes) <= capacity_;
    entry.slot.position = fits ? end_ : RoundUp(end_, kLapBytes);
    entry.place = next_entry_++ % max_chunks_;
    Occupy(name, entry.slot);
  }
  index_.WriteAt(entry.place * IndexEntry::kBytes, entry.Encode())
      .IgnoreError();
  return entry.position();
}

void DiskCache::Occupy(const Name& name, const Slot& slot) {
  order_.emplace_back(slot.position, name);
  end_ = slot.position + RoundUp(slot.size, kCacheSlotBytes);
  while (end_ - order_.front().first > kLapBytes ||
         order_.size() > max_chunks_) {
    Forget(order_.front().second, order_.front().first);
    order_.pop_front();
  }
}

void DiskCache::Forget(const Name& name, Position position) {
  const auto found = written_.find(name);
  if (found != written_.end() && found->second.position == position)
    written_.erase(found);
}

}  // namespace tensorkeep
