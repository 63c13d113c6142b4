#include "tensorkeep/client/transfer/part.h"

#include <fcntl.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/time/time.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep::client {
namespace {

// Each request costs the Hub a redirect, and counts against its rate limit.
constexpr uint64_t kMaxFetchedAheadBytes = 32 * kMiB;

absl::Status Changed(const LocalFile& file) {
  return Error(Reason::kIoError, "file {} changed while it was being pushed",
               Quote(file.path));
}

absl::Status Compare(const LocalFile& file, const struct stat& now) {
  const bool same =
      FileStamp::Of(now) == file.stamp && now.st_ino == file.inode;
  return same ? absl::OkStatus() : Changed(file);
}

}  // namespace

FileStamp FileStamp::Of(const struct stat& info) {
  return {static_cast<uint64_t>(info.st_size),
          absl::ToUnixNanos(absl::TimeFromTimespec(info.st_mtim))};
}

PartKey KeyOf(bool is_file, std::string_view name, Shape tile_start) {
  if (tile_start == Shape(tile_start.size())) tile_start.clear();
  return {is_file, name, std::move(tile_start)};
}

PartKey KeyOf(const Part& part) {
  return KeyOf(part.is_file(), part.name,
               part.tile != nullptr ? part.tile->start : Shape());
}

absl::Status CheckDistinct(std::span<const Part> parts) {
  std::set<PartKey> seen;
  for (const Part& part : parts) {
    if (!seen.insert(KeyOf(part)).second) {
      return Error(Reason::kInvalidName, "two {} are named {}",
                   part.is_file() ? "files" : "blobs", Quote(part.name));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckUnchanged(const Part& part) {
  if (!part.local) return absl::OkStatus();
  struct stat now{};
  if (stat(part.local->path.c_str(), &now) != 0) return Changed(*part.local);
  return Compare(*part.local, now);
}

void ForEachChunk(std::span<const Part> parts,
                  std::span<const PartRange> ranges,
                  absl::FunctionRef<void(const PartRange&)> visit) {
  for (const auto& [part, start, size] : ranges) {
    for (uint64_t offset = start; offset < start + size;) {
      const uint64_t cut =
          std::min(start + size, parts[part].cuts.NextCut(offset));
      visit({part, offset, cut - offset});
      offset = cut;
    }
  }
}

absl::Status PartReader::Read(const Part& part, uint64_t offset,
                              std::span<char> out, uint64_t upcoming) {
  if (part.remote) return ReadRemote(*part.remote, offset, out, upcoming);
  if (!part.local) return part.device->CopyOut(part.data.data() + offset, out);
  if (file_.path() != part.local->path) {
    TK_ASSIGN_OR_RETURN(file_, File::Open(part.local->path, O_RDONLY));
  }
  TK_ASSIGN_OR_RETURN(const size_t got, file_.ReadAt(offset, out));
  if (got != out.size()) return Changed(*part.local);
  TK_ASSIGN_OR_RETURN(const struct stat now, file_.Stat());
  return Compare(*part.local, now);
}

absl::Status PartReader::ReadRemote(const RemoteFile& file, uint64_t offset,
                                    std::span<char> out, uint64_t upcoming) {
  if (&file != fetched_file_ || offset < fetched_offset_ ||
      offset + out.size() > fetched_offset_ + fetched_.size()) {
    fetched_file_ = nullptr;
    fetched_.resize(out.size() + std::min(upcoming, kMaxFetchedAheadBytes));
    TK_RETURN_IF_ERROR(file.fetch(offset, fetched_));
    fetched_file_ = &file;
    fetched_offset_ = offset;
  }
  fetched_.copy(out.data(), out.size(), offset - fetched_offset_);
  return absl::OkStatus();
}

}  // namespace tensorkeep::client
