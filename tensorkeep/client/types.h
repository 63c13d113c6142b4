// The arguments and results of Client's methods. All are plain values.

#ifndef TENSORKEEP_CLIENT_TYPES_H_
#define TENSORKEEP_CLIENT_TYPES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "tensorkeep/client/options.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/tensor.h"

namespace tensorkeep::client {

// BlobView, FileView and Target borrow memory until the call that takes them
// returns. For GPU memory, the call first waits for that GPU's queued work.
struct BlobView {
  BlobSpec spec;
  std::string_view data;
  Device* device = &HostDevice();  // Where `data` is.

  // If given, `data` is only this box of the tensor that `spec` describes. The
  // tiles of a tensor must cover it exactly.
  std::optional<Box> tile;
};

// One of the versions that PutMany writes.
struct NamedValue {
  std::string ref;
  BlobView blob;
};

struct FileView {
  std::string path;  // Relative, with "/" between folders.
  std::string_view data;
};

struct Target {
  Selector selector;
  std::span<char> out;             // Exactly the size of what is selected.
  std::optional<DType> dtype;      // Checked, if it is given.
  Device* device = &HostDevice();  // Where `out` is.
};

struct Version {
  // `ref` plus the digest. It never names another version, even if a restore
  // from a backup has reused the number.
  std::string ExactRef() const;

  // ExactRef for the later calls of a read. It still resolves if the version is
  // deleted meanwhile, until it is purged.
  std::string ReadRef() const;

  std::string model;  // "namespace/name".
  uint64_t number = 0;
  std::string ref;  // "namespace/name@number".
  std::string digest;
  absl::Time create_time;
  std::optional<absl::Time> expire_time;  // If it has a time to live.
  std::optional<absl::Time> purge_time;   // If it is deleted.
  uint64_t blob_count = 0;
  uint64_t file_count = 0;
  uint64_t bytes = 0;
  std::string author;  // The name of a token; empty on a server without any.
  std::string message;
};

struct FileInfo {
  std::string path;
  uint64_t bytes = 0;
  std::string format;  // Empty if the file is stored but not decoded.
  std::string notice;  // Why it was not decoded, or what was left out.
};

struct Commit {
  Version version;

  // For people: files that were skipped or only kept, or a failed placement.
  std::vector<std::string> notices;

  // The first 1,000 of the version's files, without their notices.
  std::vector<FileInfo> files;

  // The numbers of the versions that WriteOptions::keep_last deleted.
  std::vector<uint64_t> deleted_versions;
};

struct WeightSet {
  std::string name;
  std::string format;
  uint64_t blob_count = 0;
  uint64_t bytes = 0;
  Metadata metadata;
};

struct BlobInfo {
  BlobSpec spec;
  std::string digest;  // Empty for a slice.
};

struct Manifest {
  Version version;
  Metadata metadata;
  std::vector<FileInfo> files;
  std::vector<WeightSet> sets;  // The primary one first.
  std::string set;              // The one that `blobs` lists.
  std::vector<BlobInfo> blobs;

  // For people: quantized tensors that a cast leaves alone.
  std::vector<std::string> notices;

  // If all of the set is listed: the name of each tensor that was saved as one
  // with an earlier tensor, and the name of that one.
  Metadata ties;
};

// The version that a blob was streamed from.
struct Streamed : Version {
  std::vector<std::string> notices;  // As in Manifest.
};

struct Model {
  Version version;
  Metadata metadata;
  std::vector<Blob> blobs;

  // For people: tensors that are not where they were saved from, or not cast.
  std::vector<std::string> notices;

  // As in Manifest. Tied blobs share their memory.
  Metadata ties;
};

struct Pulled {
  Version version;
  std::vector<FileInfo> files;
  std::vector<std::string> removed;    // Stale, or in the way of a forced pull.
  std::vector<std::string> unchanged;  // Those of `files` that matched.
  std::vector<std::string> notices;
};

struct Tag {
  std::string name;
  uint64_t version = 0;
};

// A version of 0 means that the tag did not exist.
struct TagMove {
  std::string model;
  std::string tag;
  uint64_t from_version = 0;
  uint64_t to_version = 0;
  absl::Time time;
  bool expired = false;  // The time to live of `from_version` ran out.
  std::string author;
  std::string message;
};

// What has happened to a watched ref. Each list is in order.
struct Changes {
  std::vector<Version> commits;
  std::vector<TagMove> moves;
  std::optional<Version> current;  // What the ref names now.
  std::string cursor;              // For the next call of Watch.
};

// A complex element counts as two numbers.
struct BlobStats {
  std::string name;
  uint64_t finite_count = 0;
  uint64_t nan_count = 0;
  uint64_t inf_count = 0;

  // Of the finite numbers; 0 if there is none.
  double min = 0;
  double max = 0;
  double mean = 0;
};

// What Python imports, and may call, as it loads a pickle.
struct PickleGlobal {
  std::string name;       // "module.name".
  bool harmless = false;  // It is on a short list of those that only make data.
};

struct PickledFile {
  std::string path;
  std::vector<PickleGlobal> globals;  // The harmless ones last.
  std::string notice;                 // If not empty, why there may be others.
};

enum class Change : uint8_t { kAdded, kRemoved, kReshaped, kChanged };

// "added", "removed", "reshaped" or "changed".
std::string_view ChangeName(Change change);

struct BlobDiff {
  std::string name;
  Change change = Change::kChanged;
  std::optional<BlobSpec> before;  // Both without LoD and quantization.
  std::optional<BlobSpec> after;

  // The numbers, or blocks, that were compared; 0 if the two cannot be.
  uint64_t count = 0;
  uint64_t changed_count = 0;
  uint64_t nonfinite_count = 0;          // Changed from or to NaN or infinity.
  std::optional<double> max_difference;  // Among the finite changes.
};

struct FileDiff {
  std::string path;
  Change change = Change::kChanged;
};

struct Difference {
  Version before;
  Version after;
  std::vector<BlobDiff> blobs;
  std::vector<FileDiff> files;  // Outside the compared set.
  uint64_t same_count = 0;      // Unchanged blobs.
};

struct CopiedVersion {
  Version from;
  Version to;
  uint64_t sent_bytes = 0;
  bool was_there = false;  // Whether the target had it already.
};

struct Copied {
  std::vector<CopiedVersion> versions;  // Oldest first.
  std::vector<TagMove> tags;            // On the target.
  std::vector<std::string> notices;
};

struct Damage {
  std::string ref;
  std::string message;
};

struct HealedVersion {
  Version version;  // On the target.
  uint64_t sent_bytes = 0;
};

struct Repaired {
  uint64_t sound_count = 0;  // The versions that needed nothing.
  std::vector<HealedVersion> healed;
  std::vector<Damage> damage;  // The versions that stay damaged, and why.
};

struct Deletion {
  uint64_t count = 0;
  std::optional<absl::Time> purge_time;  // Absent if they were purged.
};

struct PinInfo {
  std::string ref;  // Empty while what it follows names no version.
  std::string set;
  std::string device;
  uint64_t bytes = 0;
  std::string follows;  // A tag or a model, if it follows one.
  std::string problem;  // In Stats: why it is not in memory now.
};

struct Pinned {
  PinInfo pin;
  std::vector<std::string> notices;  // As in Model.
};

// The blobs of a weight set that lie together on one of the server's devices.
struct Resident {
  std::string ref;
  std::string set;
  std::string device;
  uint64_t bytes = 0;
  bool pinned = false;
  uint64_t lease_count = 0;
};

struct UploadInfo {
  std::string id;
  std::string ref;
  absl::Time create_time;
  absl::Time expire_time;
  uint64_t bytes = 0;
  uint64_t durable_bytes = 0;
};

// The space that one namespace takes.
struct Usage {
  std::string name;
  uint64_t model_count = 0;
  uint64_t version_count = 0;
  uint64_t logical_bytes = 0;           // The sum of the sizes of its versions.
  uint64_t deleted_bytes = 0;           // The same for restorable versions.
  uint64_t stored_bytes = 0;            // Its chunks, each counted once.
  std::optional<uint64_t> quota_bytes;  // The limit on `stored_bytes`.
};

// A rule for which versions of a model stay. A version stays if either field
// keeps it, or if docs/reference/retention.md spares it, as it does tagged
// ones. With neither field set, all stay.
struct Retention {
  // "team/bert", or "team/" for each of its models with no rule of its own.
  std::string target;
  uint32_t keep_last = 0;                  // This many of the newest.
  std::optional<absl::Duration> keep_for;  // Those younger than this.
};

// The versions that a change of rules deleted, or would.
struct Pruned {
  uint64_t count = 0;
  std::vector<std::string> refs;  // The first 1,000.
};

struct CacheStats {
  std::string device;
  uint64_t budget_bytes = 0;
  uint64_t used_bytes = 0;
  uint64_t pinned_bytes = 0;
  uint64_t hit_count = 0;
  uint64_t miss_count = 0;
  uint64_t attached_bytes = 0;
  uint64_t lease_count = 0;
};

// A token that cannot read every namespace gets no `store_id`. It is told only
// the versions, logical and stored bytes, pins and residents of its own
// namespaces, and the caches' budgets; the other numbers are 0.
struct Stats {
  std::string server_version;
  std::string store_id;
  uint64_t version_count = 0;
  uint64_t logical_bytes = 0;
  uint64_t chunk_count = 0;
  uint64_t stored_bytes = 0;
  uint64_t pack_count = 0;
  uint64_t pack_bytes = 0;
  uint64_t open_upload_count = 0;
  uint64_t damaged_chunk_count = 0;
  std::string collection_held;  // Why nothing is collected; usually empty.
  uint64_t disk_bytes = 0;
  uint64_t disk_free_bytes = 0;
  uint64_t disk_reserve_bytes = 0;  // Writes leave this much free.
  uint64_t catalog_bytes = 0;
  uint64_t near_quota_count = 0;          // Namespaces at 90% of their quota.
  std::optional<absl::Time> scrub_time;   // When the last scrub ended.
  std::optional<absl::Time> backup_time;  // Of the last complete backup.
  uint32_t format = 0;                    // The store's format version.
  uint32_t newest_format = 0;  // The newest that the server supports.
  uint64_t dedup_saved_bytes = 0;
  uint64_t compression_saved_bytes = 0;
  uint64_t delta_saved_bytes = 0;
  uint64_t uncompressed_version_count = 0;  // Versions not yet compressed.
  std::vector<CacheStats> caches;
  std::vector<PinInfo> pins;
  std::vector<Resident> residents;  // The largest 1,000.
};

struct Format {
  std::string name;
  std::string description;
  std::vector<std::string> extensions;
  bool can_decode = false;
  bool can_encode = false;
  std::vector<std::string> export_options;
};

struct Verification {
  uint64_t version_count = 0;
  uint64_t chunk_count = 0;
  uint64_t bytes = 0;
  uint64_t damage_count = 0;
  std::vector<Damage> damage;  // The first 1,000.
};

struct Collection {
  uint64_t deleted_version_count = 0;  // By rules of retention.
  uint64_t purged_version_count = 0;
  uint64_t expired_upload_count = 0;
  uint64_t removed_chunk_count = 0;
  uint64_t removed_chunk_bytes = 0;
  uint64_t repacked_pack_count = 0;
  uint64_t freed_bytes = 0;
  uint64_t retired_bytes = 0;  // A later run will free these.
  uint64_t compressed_chunk_count = 0;
  uint64_t saved_bytes = 0;
  uint64_t kept_base_bytes = 0;  // Kept only as the bases of deltas.

  // With confirm_catalog: the packs that the catalog lacks, which are given up.
  uint64_t unknown_pack_count = 0;
  uint64_t unknown_pack_bytes = 0;

  // For people: what was spared because the clock or the catalog is in doubt.
  std::vector<std::string> notices;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TYPES_H_
