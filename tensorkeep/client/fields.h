// The fields of each result, listed once. These lists drive the conversion from
// the API's messages (net/messages.h), the CLI's JSON (cli/json.h) and the
// Python objects (python/native/results.h). Not installed.
//
// To add a field, declare it in its struct and list it here; if Python has a
// class for the result, declare it there too. A member that is not listed fails
// the build. A field that only the message has fails fields_test.cc, and one
// that Python lacks fails test_fields.py.
//
// BlobInfo and BlobDiff have no list, since each of their forms arranges a
// BlobSpec differently. fields_test.cc fails when either gains a field.

#ifndef TENSORKEEP_CLIENT_FIELDS_H_
#define TENSORKEEP_CLIENT_FIELDS_H_

#include "tensorkeep/client/backup.h"
#include "tensorkeep/client/field_list.h"
#include "tensorkeep/client/registry.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::client {

// Each line gives the member, the message's field and the JSON key, and then
// any options of Field. The order is that of the JSON.

TK_RESULT(Version) {
  TK_FIELD(ref, ref, "ref");
  TK_FIELD(model, model, "model");
  TK_FIELD(number, number, "version");
  TK_FIELD(digest, digest, "digest");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(blob_count, blob_count, "blob_count");
  TK_FIELD(file_count, file_count, "file_count");
  TK_FIELD(create_time, create_time, "create_time");
  TK_FIELD(expire_time, expire_time, "expire_time");
  TK_FIELD(purge_time, purge_time, "purge_time");
  TK_FIELD(author, author, "author", .if_empty = IfEmpty::kNull);
  TK_FIELD(message, message, "message", .if_empty = IfEmpty::kNull);
}

TK_RESULT(FileInfo) {
  TK_FIELD(path, path, "path");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(format, format, "format", .if_empty = IfEmpty::kKeepInJson);
  TK_FIELD(notice, notice, "notice", .if_empty = IfEmpty::kOmit);
}

TK_RESULT(WeightSet) {
  TK_FIELD(name, name, "name");
  TK_FIELD(format, format, "format", .if_empty = IfEmpty::kKeepInJson);
  TK_FIELD(blob_count, blob_count, "blob_count");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(metadata, metadata, "metadata");
}

TK_RESULT(Manifest) {
  TK_FIELD(version, version, kHidden);
  TK_FIELD(metadata, metadata, "metadata");
  TK_FIELD(files, files, "files");
  TK_FIELD(sets, sets, "sets");
  TK_FIELD(set, set, kHidden);
  TK_COMPUTED_FIELD(blobs, "blobs");
  TK_FIELD(notices, notices, kHidden);
  TK_FIELD(ties, ties, kHidden);
}

TK_RESULT(Commit) {
  TK_FIELD(version, version, kFlattened);
  TK_FIELD(notices, notices, "notices");
  TK_FIELD(deleted_versions, deleted_versions, "deleted_versions");
  TK_FIELD_IF_ANY(files, files, "files");
}

TK_RESULT(Pulled) {
  TK_COMPUTED_FIELD(version, kFlattened);
  TK_COMPUTED_FIELD(removed, "removed");
  TK_COMPUTED_FIELD(unchanged, "unchanged");
  TK_COMPUTED_FIELD(notices, "notices", .python = kHidden);
  TK_COMPUTED_FIELD(files, "files");
}

TK_RESULT(BlobStats) {
  TK_FIELD(name, name, kHidden);
  TK_FIELD(finite_count, finite_count, kHidden, .python = kHidden);
  TK_FIELD(min, min, "min", .needs = &T::finite_count);
  TK_FIELD(max, max, "max", .needs = &T::finite_count);
  TK_FIELD(mean, mean, "mean", .needs = &T::finite_count);
  TK_FIELD(nan_count, nan_count, "nan");
  TK_FIELD(inf_count, inf_count, "inf");
}

TK_RESULT(PickleGlobal) {
  TK_FIELD(name, name, "name");
  TK_FIELD(harmless, harmless, "harmless");
}

TK_RESULT(PickledFile) {
  TK_FIELD(path, path, "path");
  TK_FIELD(globals, globals, "globals");
  TK_FIELD(notice, notice, "notice", .if_empty = IfEmpty::kOmit);
}

TK_RESULT(FileDiff) {
  TK_FIELD(path, path, "path");
  TK_FIELD(change, change, "change");
}

TK_RESULT(Difference) {
  TK_FIELD(before, before, kHidden);
  TK_FIELD(after, after, kHidden);
  TK_FIELD(same_count, same_count, "same");
  TK_COMPUTED_FIELD(blobs, "blobs");
  TK_FIELD(files, files, "files");
}

TK_RESULT(Tag) {
  TK_FIELD(name, name, "name");
  TK_FIELD(version, version, "version");
}

TK_RESULT(TagMove) {
  TK_FIELD(model, model, "model");
  TK_FIELD(tag, tag, "tag");
  TK_FIELD(from_version, from_version, "from", .if_empty = IfEmpty::kNull);
  TK_FIELD(to_version, to_version, "to", .if_empty = IfEmpty::kNull);
  TK_FIELD(time, time, "time");
  TK_FIELD(expired, expired, "expired");
  TK_FIELD(author, author, "author", .if_empty = IfEmpty::kNull);
  TK_FIELD(message, message, "message", .if_empty = IfEmpty::kNull);
}

TK_RESULT(Parent) {
  TK_FIELD(ref, ref, "ref");
  TK_FIELD(digest, digest, "digest", .if_empty = IfEmpty::kNull);
  TK_FIELD(state, state, "state");
}

TK_RESULT(TaggedVersion) {
  TK_FIELD(version, version, kFlattened);
  TK_FIELD(tags, tags, "tags");
}

TK_RESULT(Details) {
  TK_FIELD(version, version, kFlattened);
  TK_FIELD(tags, tags, "tags");
  TK_FIELD_OF(proto.annotations(), parents, parents, "parents");
  TK_FIELD_OF(proto.annotations(), notes, notes, "notes");
}

TK_RESULT(Renamed) {
  TK_FIELD(model, model, "model");
  TK_FIELD(to, to, "to");
  TK_FIELD(version_count, version_count, "versions");
}

TK_RESULT(Protection) {
  TK_FIELD(target, target, "target");
  TK_FIELD(tag, tag, "tag");
  TK_FIELD(movers, movers, "movers");
  TK_FIELD(require_finite, require_finite, "require_finite");
}

TK_RESULT(Changes) {
  TK_COMPUTED_FIELD(commits, "commits");
  TK_COMPUTED_FIELD(moves, "moves");
  TK_COMPUTED_FIELD(current, "current");
  TK_COMPUTED_FIELD(cursor, "cursor");
}

TK_RESULT(Damage) {
  TK_FIELD(ref, ref, "ref");
  TK_FIELD(message, message, "message");
}

TK_RESULT(CopiedVersion) {
  TK_COMPUTED_FIELD(from, kHidden, .python = "source");
  TK_COMPUTED_FIELD(to, kHidden, .python = "target");
  TK_COMPUTED_FIELD(sent_bytes, kHidden);
  TK_COMPUTED_FIELD(was_there, kHidden);
}

TK_RESULT(Copied) {
  TK_COMPUTED_FIELD(versions, kHidden);
  TK_COMPUTED_FIELD(tags, kHidden);
  TK_COMPUTED_FIELD(notices, kHidden);
}

TK_RESULT(Deletion) {
  TK_FIELD(count, deleted_count, "deleted");
  TK_FIELD(purge_time, purge_time, "purge_time");
}

TK_RESULT(PinInfo) {
  TK_FIELD(ref, ref, "ref", .if_empty = IfEmpty::kKeepInJson);
  TK_FIELD(set, set, "set");
  TK_FIELD(device, device, "device");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(follows, follows, "follows", .if_empty = IfEmpty::kOmit);
  TK_FIELD(problem, problem, "problem", .if_empty = IfEmpty::kOmit);
}

TK_RESULT(Pinned) {
  TK_FIELD(pin, pin, "pin");
  TK_FIELD(notices, notices, "notices");
}

TK_RESULT(Resident) {
  TK_FIELD(ref, ref, "ref");
  TK_FIELD(set, set, "set");
  TK_FIELD(device, device, "device");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(pinned, pinned, "pinned");
  TK_FIELD(lease_count, lease_count, "leases");
}

TK_RESULT(UploadInfo) {
  TK_FIELD(id, id, "id");
  TK_FIELD(ref, ref, "ref");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(durable_bytes, durable_size, "durable_bytes");
  TK_FIELD(create_time, create_time, "create_time");
  TK_FIELD(expire_time, expire_time, "expire_time");
}

TK_RESULT(Usage) {
  TK_FIELD(name, namespace_, "namespace", .python = "namespace");
  TK_FIELD(model_count, model_count, "models");
  TK_FIELD(version_count, version_count, "versions");
  TK_FIELD(logical_bytes, logical_size, "logical_bytes");
  TK_FIELD(deleted_bytes, deleted_size, "deleted_bytes");
  TK_FIELD(stored_bytes, stored_size, "stored_bytes");
  TK_FIELD(quota_bytes, quota_size, "quota_bytes");
}

TK_RESULT(Retention) {
  TK_FIELD(target, target, "target");
  TK_FIELD(keep_last, keep_last, "keep_last", .if_empty = IfEmpty::kNull);
  TK_FIELD(keep_for, keep_for, "keep_for_seconds");
}

TK_RESULT(Pruned) {
  TK_FIELD(count, deleted_count, "deleted");
  TK_FIELD(refs, deleted, "refs");
}

TK_RESULT(CacheStats) {
  TK_FIELD(device, device, "device");
  TK_FIELD(budget_bytes, budget_size, "budget_bytes");
  TK_FIELD(used_bytes, used_size, "used_bytes");
  TK_FIELD(pinned_bytes, pinned_size, "pinned_bytes");
  TK_FIELD(hit_count, hit_count, "hits");
  TK_FIELD(miss_count, miss_count, "misses");
  TK_FIELD(attached_bytes, attached_size, "attached_bytes");
  TK_FIELD(lease_count, lease_count, "leases");
}

// Most of Stats comes from the message's `store`.
#define TK_STORE_FIELD(...) TK_FIELD_OF(proto.store(), __VA_ARGS__)

TK_RESULT(Stats) {
  TK_FIELD(server_version, server_version, "server_version");
  TK_STORE_FIELD(version_count, version_count, "versions");
  TK_STORE_FIELD(logical_bytes, logical_size, "logical_bytes");
  TK_STORE_FIELD(stored_bytes, stored_size, "stored_bytes");
  TK_STORE_FIELD(store_id, id, "store_id");
  TK_STORE_FIELD(format, format, "format");
  TK_STORE_FIELD(newest_format, newest_format, "newest_format");
  TK_STORE_FIELD(chunk_count, chunk_count, "chunks");
  TK_STORE_FIELD(dedup_saved_bytes, dedup_saved_size, "dedup_saved_bytes");
  TK_STORE_FIELD(compression_saved_bytes, compression_saved_size,
                 "compression_saved_bytes");
  TK_STORE_FIELD(delta_saved_bytes, delta_saved_size, "delta_saved_bytes");
  TK_STORE_FIELD(uncompressed_version_count, uncompressed_version_count,
                 "uncompressed_versions");
  TK_STORE_FIELD(pack_count, pack_count, "packs");
  TK_STORE_FIELD(pack_bytes, pack_size, "pack_bytes");
  TK_STORE_FIELD(catalog_bytes, catalog_size, "catalog_bytes");
  TK_STORE_FIELD(disk_bytes, disk_size, "disk_bytes");
  TK_STORE_FIELD(disk_free_bytes, disk_free_size, "disk_free_bytes");
  TK_STORE_FIELD(disk_reserve_bytes, disk_reserve_size, "disk_reserve_bytes");
  TK_STORE_FIELD(near_quota_count, near_quota_count, "namespaces_near_quota");
  TK_STORE_FIELD(open_upload_count, open_upload_count, "open_uploads");
  TK_STORE_FIELD(damaged_chunk_count, damaged_chunk_count, "damaged_chunks");
  TK_STORE_FIELD(scrub_time, scrub_time, "scrub_time");
  TK_STORE_FIELD(backup_time, backup_time, "backup_time");
  TK_STORE_FIELD(collection_held, collection_held, "collection_held",
                 .if_empty = IfEmpty::kKeepInJson);
  TK_FIELD(caches, caches, "caches");
  TK_FIELD(pins, pins, "pins");
  TK_FIELD(residents, residents, "residents");
}

TK_RESULT(Format) {
  TK_FIELD(name, name, "name");
  TK_FIELD(description, description, "description");
  TK_FIELD(extensions, extensions, "extensions");
  TK_FIELD(can_decode, can_decode, "decode");
  TK_FIELD(can_encode, can_encode, "encode");
  TK_FIELD(export_options, export_options, "export_options");
}

TK_RESULT(Verification) {
  TK_FIELD(version_count, version_count, "versions");
  TK_FIELD(chunk_count, chunk_count, "chunks");
  TK_FIELD(bytes, size, "bytes", .python = "nbytes");
  TK_FIELD(damage_count, damage_count, "damage_count");
  TK_FIELD(damage, damage, "damage");
}

TK_RESULT(Collection) {
  TK_FIELD(deleted_version_count, deleted_version_count, "deleted");
  TK_FIELD(purged_version_count, purged_version_count, "purged_versions");
  TK_FIELD(expired_upload_count, expired_upload_count, "expired_uploads");
  TK_FIELD(removed_chunk_count, removed_chunk_count, "removed_chunks");
  TK_FIELD(removed_chunk_bytes, removed_chunk_size, "removed_chunk_bytes");
  TK_FIELD(compressed_chunk_count, compressed_chunk_count, "compressed_chunks");
  TK_FIELD(saved_bytes, saved_size, "saved_bytes");
  TK_FIELD(repacked_pack_count, repacked_pack_count, "repacked_packs");
  TK_FIELD(freed_bytes, freed_size, "freed_bytes");
  TK_FIELD(retired_bytes, retired_size, "retired_bytes");
  TK_FIELD(kept_base_bytes, kept_base_size, "kept_base_bytes");
  TK_FIELD(unknown_pack_count, unknown_pack_count, "unknown_packs");
  TK_FIELD(unknown_pack_bytes, unknown_pack_size, "unknown_pack_bytes");
  TK_FIELD(notices, notices, "notices");
}

TK_RESULT(BackedUp) {
  TK_COMPUTED_FIELD(store_id, "store_id");
  TK_COMPUTED_FIELD(time, "time");
  TK_COMPUTED_FIELD(version_count, "versions");
  TK_COMPUTED_FIELD(pack_count, "packs");
  TK_COMPUTED_FIELD(bytes, "bytes");
  TK_COMPUTED_FIELD(fetched_pack_count, "fetched_packs");
  TK_COMPUTED_FIELD(fetched_bytes, "fetched_bytes");
  TK_COMPUTED_FIELD(removed_pack_count, "removed_packs");
  TK_COMPUTED_FIELD(notices, "notices");
}

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_FIELDS_H_
