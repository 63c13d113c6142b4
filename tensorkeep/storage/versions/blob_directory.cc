#include "tensorkeep/storage/versions/blob_directory.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/bucket_table.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

// Part of each checksum, so a directory in another layout counts as damaged,
// and is replaced.
constexpr std::string_view kDirectoryLayout = "tensorkeep.directory.1";

constexpr uint64_t kHeadBucket = 0;
constexpr uint64_t kBucketBytes = 8 * kKiB;  // On average.
constexpr size_t kBucketChecksumBytes = 8;
constexpr size_t kBucketsPerRead = 64;
constexpr size_t kBucketBytesPerWrite = 512 * kKiB;

// A manifest smaller than this loads in a few milliseconds.
constexpr uint64_t kLargeManifestBytes = 512 * kKiB;
constexpr uint64_t kManifestBytesPerPart = 100;
constexpr uint64_t kManifestBytesPerChunk = 43;

// Each stream keeps an excerpt of its own, so they must stay small.
constexpr size_t kMaxExcerptBytes = 256 * kKiB;
constexpr size_t kMaxExcerptNames = 1024;

uint64_t EntryKey(uint64_t set, std::string_view name) {
  RecordWriter key;
  key.Uint(set);
  key.Raw(name);
  return Checksum(key.bytes());
}

uint64_t BucketOfKey(uint64_t key, uint64_t bucket_count) {
  return 1 + key % bucket_count;
}

// For the head, `bucket_count` is 0.
uint64_t BucketChecksum(const VersionRow& version, uint64_t bucket_count,
                        uint64_t number, std::string_view body) {
  RecordWriter covered;
  covered.Text(kDirectoryLayout);
  covered.Int(version.id);
  covered.Hash(version.digest);
  covered.Uint(bucket_count);
  covered.Uint(number);
  covered.Fixed(Checksum(body));
  return Checksum(covered.bytes());
}

BucketRow SealBucket(const VersionRow& version, uint64_t bucket_count,
                     uint64_t number, RecordWriter body) {
  body.Fixed(BucketChecksum(version, bucket_count, number, body.bytes()));
  return {number, std::move(body).Take()};
}

absl::Status DamagedDirectory(const VersionRow& version) {
  return Error(Reason::kDamagedData, "the directory of {} is absent or damaged",
               Quote(version.ref()));
}

absl::StatusOr<std::string_view> BucketBody(
    const VersionRow& version, uint64_t bucket_count, uint64_t number,
    const std::optional<std::string>& row) {
  if (!row || row->size() < kBucketChecksumBytes)
    return DamagedDirectory(version);
  const std::string_view bytes = *row;
  const std::string_view body =
      bytes.substr(0, bytes.size() - kBucketChecksumBytes);
  if (RecordReader(bytes.substr(body.size())).Fixed() !=
      BucketChecksum(version, bucket_count, number, body)) {
    return DamagedDirectory(version);
  }
  return body;
}

// One blob of one set, on its way into a bucket.
struct Filed {
  uint64_t bucket;
  uint64_t key;
  uint32_t set;
  uint32_t blob;
  bool repeated;  // An earlier set has the same blob.
};

std::vector<Filed> FileBlobs(const Manifest& manifest, uint64_t bucket_count) {
  std::vector<Filed> all;
  std::vector<bool> seen(manifest.blobs.size());
  for (uint32_t set = 0; set < manifest.sets.size(); ++set) {
    for (const uint32_t blob : manifest.sets[set].blobs) {
      const uint64_t key = EntryKey(set, manifest.blobs[blob].spec.name);
      all.push_back(
          {BucketOfKey(key, bucket_count), key, set, blob, seen[blob]});
      seen[blob] = true;
    }
  }
  std::ranges::sort(all, {}, &Filed::bucket);
  return all;
}

// An entry is its key and its content. The content is left empty where it would
// fit no excerpt, or would make the directory outgrow the manifest.
void WriteEntry(const ManifestIndex& whole, const Filed& filed,
                RecordWriter& out) {
  RecordWriter content;
  if (!filed.repeated) {
    const BlobEntry& blob = whole.manifest().blobs[filed.blob];
    content.Uint(filed.set);
    content.Uint(whole.IsQuantized(blob) ? 1 : 0);
    WriteBlob(blob, content);
  }
  out.Fixed(filed.key);
  out.Text(content.bytes().size() <= kMaxExcerptBytes ? content.bytes()
                                                      : std::string_view());
}

BucketRow HeadOf(const ManifestIndex& whole, uint64_t bucket_count) {
  RecordWriter head;
  head.Uint(bucket_count);
  head.Map(whole.metadata());
  head.Uint(whole.manifest().sets.size());
  for (const SetEntry& set : whole.manifest().sets) head.Text(set.name);
  return SealBucket(whole.version(), 0, kHeadBucket, std::move(head));
}

absl::Status WriteBuckets(Store& store, const VersionRow& version,
                          std::span<const BucketRow> rows) {
  if (store.catalog_disk().IsLow()) {
    return Error(Reason::kDiskFull, "the disk is too full for a directory");
  }
  const auto write = [&](Transaction& txn) {
    // Nothing would remove the rows of a version that has been collected.
    const auto now = FindUnended(txn, version.model, version.number);
    if (!now || now->id != version.id) {
      return Error(Reason::kVersionNotFound, "version {} not found",
                   Quote(version.ref()));
    }
    SaveBuckets(txn, version.id, rows);
    return absl::OkStatus();
  };
  return store.catalog().Write(Lock::Of(NamespaceOf(version.model)), write,
                               Catalog::Sync::kLazy);
}

// A name that a reader asks for.
struct Sought {
  uint64_t bucket;
  uint64_t key;
  std::string_view name;

  auto operator<=>(const Sought&) const = default;
};

// Gathers the blobs of an excerpt from buckets.
struct Gathering {
  // Returns false if the excerpt cannot be made.
  bool Search(std::string_view bucket, const Sought& sought) {
    RecordReader entries(bucket);
    while (!entries.rest().empty() && entries.ok()) {
      const uint64_t key = entries.Fixed();
      const std::string_view content = entries.Text();
      if (key != sought.key) continue;
      bytes += content.size();
      RecordReader in(content);
      const uint64_t its_set = in.Uint();
      ManifestIndex::ExcerptBlob blob{.quantized = in.Uint() != 0};
      ReadBlob(in, blob.entry);
      if (!in.done() || bytes > kMaxExcerptBytes) return false;
      if (its_set == set && blob.entry.spec.name == sought.name)
        blobs.push_back(std::move(blob));
    }
    return entries.ok();
  }

  uint64_t set;
  size_t bytes = 0;
  std::vector<ManifestIndex::ExcerptBlob> blobs;
};

}  // namespace

bool BlobDirectory::IsWorthHaving(uint64_t part_count, uint64_t size) {
  return part_count * kManifestBytesPerPart +
             size / kMaxChunkBytes * kManifestBytesPerChunk >=
         kLargeManifestBytes;
}

absl::Status BlobDirectory::Save(Store& store, const ManifestIndex& whole,
                                 const CancelCheck& cancel_check) {
  const VersionRow& version = whole.version();
  const uint64_t count = 1 + whole.encoded_bytes() / kBucketBytes;
  const std::vector<Filed> all = FileBlobs(whole.manifest(), count);
  auto next = all.begin();
  std::vector<BucketRow> rows;
  size_t bytes = 0;
  for (uint64_t number = 1; number <= count; ++number) {
    RecordWriter body;
    for (; next != all.end() && next->bucket == number; ++next)
      WriteEntry(whole, *next, body);
    bytes += body.bytes().size();
    rows.push_back(SealBucket(version, count, number, std::move(body)));
    if (bytes < kBucketBytesPerWrite) continue;
    TK_RETURN_IF_ERROR(cancel_check());
    TK_RETURN_IF_ERROR(WriteBuckets(store, version, rows));
    rows.clear();
    bytes = 0;
  }
  rows.push_back(HeadOf(whole, count));
  return WriteBuckets(store, version, rows);
}

absl::StatusOr<std::shared_ptr<const BlobDirectory>> BlobDirectory::Open(
    Store& store, const VersionRow& version) {
  TK_ASSIGN_OR_RETURN(
      const auto rows,
      store.catalog().Query(ReadBuckets, version.id, std::array{kHeadBucket}));
  TK_ASSIGN_OR_RETURN(const std::string_view body,
                      BucketBody(version, 0, kHeadBucket, rows.front()));
  RecordReader in(body);
  const uint64_t count = in.Uint();
  Manifest outline{.metadata = in.Map()};
  for (size_t left = in.Count(); left > 0 && in.ok(); --left)
    outline.sets.push_back({.name = std::string(in.Text())});
  if (!in.done() || count == 0) return DamagedDirectory(version);
  return std::make_shared<const BlobDirectory>(
      std::make_shared<const ManifestIndex>(version, std::move(outline),
                                            body.size()),
      count);
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> BlobDirectory::Excerpt(
    Store& store, std::string_view set,
    std::span<const std::string_view> names) const {
  const VersionRow& version = outline_->version();
  const std::vector<SetEntry>& sets = outline_->manifest().sets;
  if (sets.empty() || names.size() > kMaxExcerptNames) return nullptr;
  TK_ASSIGN_OR_RETURN(const SetEntry* found, outline_->FindSet(set));
  Gathering gathering{.set = static_cast<uint64_t>(found - sets.data())};

  std::vector<Sought> all;
  for (const std::string_view name : names) {
    const uint64_t key = EntryKey(gathering.set, name);
    all.push_back({BucketOfKey(key, bucket_count_), key, name});
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());

  for (auto next = all.begin(); next != all.end();) {
    std::vector<uint64_t> numbers;
    for (auto ahead = next;
         ahead != all.end() && numbers.size() < kBucketsPerRead; ++ahead) {
      if (numbers.empty() || numbers.back() != ahead->bucket)
        numbers.push_back(ahead->bucket);
    }
    TK_ASSIGN_OR_RETURN(const auto rows, store.catalog().Query(
                                             ReadBuckets, version.id, numbers));
    for (size_t i = 0; i < numbers.size(); ++i) {
      TK_ASSIGN_OR_RETURN(
          const std::string_view body,
          BucketBody(version, bucket_count_, numbers[i], rows[i]));
      for (; next != all.end() && next->bucket == numbers[i]; ++next) {
        if (!gathering.Search(body, *next)) return nullptr;
      }
    }
  }
  return ManifestIndex::Excerpt(outline_, found->name,
                                std::move(gathering.blobs));
}

}  // namespace tensorkeep
