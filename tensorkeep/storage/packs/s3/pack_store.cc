// A pack is small enough for one PUT, which is atomic and leaves no parts to
// clean up.

#include "tensorkeep/storage/packs/s3/pack_store.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/disk/scratch_file.h"
#include "tensorkeep/storage/packs/s3/bucket.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {
namespace {

std::string PackKey(const std::string& name) { return name + kPackSuffix; }

std::string SegmentKey(std::string_view name) {
  return fmt::format("{}/{}", kJournalFolder, name);
}

uint32_t ExtendCrc32(uint32_t crc, std::string_view bytes) {
  // Given a null pointer, zlib would start over.
  return bytes.empty()
             ? crc
             : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()),
                       bytes.size());
}

class S3PackWriter final : public PackWriter {
 public:
  S3PackWriter(S3Bucket& bucket, std::string key, File spool)
      : bucket_(bucket), key_(std::move(key)), spool_(std::move(spool)) {}

  absl::StatusOr<std::vector<uint64_t>> Append(
      std::span<const std::string_view> items) override {
    TK_RETURN_IF_ERROR(spool_.WriteAt(size_, items));
    std::vector<uint64_t> offsets;
    for (const std::string_view bytes : items) {
      crc_ = ExtendCrc32(crc_, bytes);
      offsets.push_back(std::exchange(size_, size_ + bytes.size()));
    }
    return offsets;
  }

  absl::StatusOr<uint64_t> Finish() override {
    TK_RETURN_IF_ERROR(
        bucket_.Put(key_, {.file = &spool_, .file_size = size_}, crc_));
    return size_;
  }

 private:
  S3Bucket& bucket_;
  const std::string key_;
  const File spool_;
  uint32_t crc_ = 0;
  uint64_t size_ = 0;
};

// Deals the bytes of one request out to its ranges, each in its own buffer.
class RangeSplitter {
 public:
  RangeSplitter(std::span<const PackRange> ranges, PackStore::RangeSink take)
      : ranges_(ranges), take_(take) {}

  // After a retry, it is given bytes that it has had.
  void Feed(uint64_t offset, std::string_view bytes) {
    for (const uint64_t end = offset + bytes.size(); !done() && status_.ok();) {
      const PackRange& range = ranges_[next_];
      const uint64_t wanted = range.offset + filled_;
      if (wanted >= end) return;
      if (filled_ == 0) {
        const absl::StatusOr<Buffer> made = HostDevice().Allocate(range.size);
        status_ = made.status();
        if (!made.ok()) return;
        buffer_ = *made;
      }
      filled_ += bytes.copy(buffer_.data() + filled_, range.size - filled_,
                            wanted - offset);
      if (filled_ < range.size) return;
      filled_ = 0;
      take_(next_++, std::exchange(buffer_, {}).bytes());
    }
  }

  bool done() const { return next_ == ranges_.size(); }
  const absl::Status& status() const { return status_; }

 private:
  const std::span<const PackRange> ranges_;
  const PackStore::RangeSink take_;
  size_t next_ = 0;
  Buffer buffer_;
  size_t filled_ = 0;
  absl::Status status_;
};

class S3PackStore final : public PackStore {
 public:
  S3PackStore(std::unique_ptr<S3Bucket> bucket, std::string scratch_folder)
      : bucket_(std::move(bucket)),
        scratch_folder_(std::move(scratch_folder)) {}

  absl::StatusOr<std::unique_ptr<PackWriter>> Create(
      const std::string& name) override {
    TK_ASSIGN_OR_RETURN(File spool, MakeScratchFile(scratch_folder_));
    return std::make_unique<S3PackWriter>(*bucket_, PackKey(name),
                                          std::move(spool));
  }

  absl::StatusOr<Bytes> Read(const std::string& name, uint64_t offset,
                             size_t size) override {
    Bytes result;
    const PackRange range{offset, size};
    TK_RETURN_IF_ERROR(ReadRanges(name, {&range, 1}, [&](size_t, Bytes got) {
      result = std::move(got);
    }));
    return result;
  }

  absl::Status ReadRanges(const std::string& name,
                          std::span<const PackRange> ranges,
                          RangeSink take) override {
    const uint64_t start = ranges.front().offset;
    RangeSplitter splitter(ranges, take);
    const absl::StatusOr<HttpResponse> response = bucket_->Send(
        PackKey(name),
        {.range = fmt::format("{}-{}", start, ranges.back().end() - 1),
         .sink = [&](uint64_t at, std::string_view bytes) {
           splitter.Feed(start + at, bytes);
         }});
    // A store may answer a range with the whole object.
    if (response.ok()) splitter.Feed(0, response->body);
    TK_RETURN_IF_ERROR(splitter.status());
    if (splitter.done()) return absl::OkStatus();
    const Reason reason = ReasonOf(response.status());
    if (reason == Reason::kFileNotFound) {
      return Error(Reason::kDamagedData, "pack {} is missing", name);
    }
    if (reason != Reason::kInvalidSlice) TK_RETURN_IF_ERROR(response.status());
    return Error(Reason::kDamagedData, "pack {} is truncated", name);
  }

  absl::Status Remove(const std::string& name) override {
    return Delete(PackKey(name));
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    TK_ASSIGN_OR_RETURN(const PackSizes sizes, ListSizes());
    std::vector<std::string> names;
    for (const auto& [name, size] : sizes) names.push_back(name);
    return names;
  }

  absl::StatusOr<PackSizes> ListSizes() override {
    TK_ASSIGN_OR_RETURN(const auto objects, bucket_->List());
    PackSizes sizes;
    for (const auto& [key, size] : objects) {
      const std::string name = key.substr(0, key.find('.'));
      if (key == PackKey(name) && FromHex(name)) sizes[name] = size;
    }
    return sizes;
  }

  absl::StatusOr<std::optional<std::string>> ReadMarker() override {
    const absl::StatusOr<HttpResponse> response =
        bucket_->Send(kMarkerName, {});
    if (ReasonOf(response.status()) == Reason::kFileNotFound) {
      return std::nullopt;
    }
    TK_RETURN_IF_ERROR(response.status());
    return response->body;
  }

  absl::Status WriteMarker(std::string_view contents) override {
    return Put(kMarkerName, contents);
  }

  absl::Status WriteSegment(const std::string& name,
                            std::string_view contents) override {
    return Put(SegmentKey(name), contents);
  }

  absl::StatusOr<std::string> ReadSegment(const std::string& name) override {
    std::string contents;
    // As a range, since only then is there no limit to its size.
    const absl::StatusOr<HttpResponse> response = bucket_->Send(
        SegmentKey(name),
        {.range = "0-", .sink = [&](uint64_t at, std::string_view bytes) {
           contents.replace(at, std::string::npos, bytes);
         }});
    const Reason reason = ReasonOf(response.status());
    if (reason == Reason::kFileNotFound || reason == Reason::kInvalidSlice)
      return Error(Reason::kDamagedData, "segment {} is missing or empty",
                   name);
    TK_RETURN_IF_ERROR(response.status());
    return response->body.empty() ? contents : response->body;
  }

  absl::StatusOr<std::vector<std::string>> ListSegments() override {
    TK_ASSIGN_OR_RETURN(const auto objects, bucket_->List(SegmentKey("")));
    std::vector<std::string> names;
    for (const auto& [name, size] : objects) {
      if (!name.empty() && FromHex(name)) names.push_back(name);
    }
    return names;
  }

  absl::Status RemoveSegment(const std::string& name) override {
    return Delete(SegmentKey(name));
  }

 private:
  absl::Status Put(std::string_view key, std::string_view contents) {
    return bucket_->Put(key, {.text = contents}, ExtendCrc32(0, contents));
  }

  absl::Status Delete(std::string_view key) {
    const absl::Status status =
        bucket_->Send(key, {.method = HttpRequest::Method::kDelete}).status();
    return ReasonOf(status) == Reason::kFileNotFound ? absl::OkStatus()
                                                     : status;
  }

  const std::unique_ptr<S3Bucket> bucket_;
  const std::string scratch_folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackStore>> OpenS3PackStore(
    const S3Options& options, std::string scratch_folder,
    std::shared_ptr<EngineCounters> counters) {
  TK_ASSIGN_OR_RETURN(auto bucket,
                      S3Bucket::Open(options, std::move(counters)));
  return std::make_unique<S3PackStore>(std::move(bucket),
                                       std::move(scratch_folder));
}

}  // namespace tensorkeep
