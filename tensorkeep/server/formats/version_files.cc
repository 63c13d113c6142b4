#include "tensorkeep/server/formats/version_files.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

const std::string& PathOf(const VersionFiles::File& file) {
  return file.info.path();
}

// Includes the version's digest, since a restored catalog reuses ids. The
// options are hashed apart, since protobuf writes a map in no fixed order.
Digest KeyOfView(const Digest& version, v1::Export view) {
  RecordWriter key;
  key.Hash(version);
  key.Map({view.format_options().begin(), view.format_options().end()});
  view.clear_format_options();
  key.Raw(view.SerializeAsString());
  return Digest::Of(key.bytes());
}

// Hashes where the bytes of files come from. Clients and the catalog keep the
// results, so they must never change.
class KeyMaker {
 public:
  explicit KeyMaker(const ManifestIndex& indexed) : indexed_(indexed) {}

  Digest KeyOf(const VersionFiles::File& file) {
    if (file.stored != nullptr) {
      for (const Extent& extent : file.stored->extents) Add(extent);
    }
    for (const Recipe::Part& part : file.recipe.parts()) Add(file, part);
    return Digest::Of(std::exchange(record_, {}).bytes());
  }

 private:
  enum Kind : uint8_t { kLiteral, kBlob, kComputed };

  void Add(Kind kind, const Digest& whole, uint64_t offset, uint64_t size) {
    record_.Uint(kind);
    record_.Hash(whole);
    record_.Uint(offset);
    record_.Uint(size);
  }

  void Add(const Extent& extent) {
    if (!extent.blob) return Add(kLiteral, extent.literal.hash, 0, extent.size);
    Add(kBlob, DigestOnce(indexed_.manifest().blobs[*extent.blob]),
        extent.blob_offset, extent.size);
  }

  void Add(const VersionFiles::File& file, const Recipe::Part& part) {
    if (!part.literal.empty())
      return Add(kLiteral, Digest::Of(part.literal), 0, part.size);
    if (part.blob && file.input->blobs[*part.blob].whole()) {
      return Add(kBlob, DigestOnce(*file.input->blobs[*part.blob].blob),
                 part.blob_offset, part.size);
    }
    Add(kComputed, indexed_.version().digest, 0, part.size);
    record_.Text(file.info.path());
  }

  const Digest& DigestOnce(const BlobEntry& blob) {
    const auto [known, added] = digests_.try_emplace(&blob);
    if (added) known->second = DigestOf(blob);
    return known->second;
  }

  const ManifestIndex& indexed_;
  absl::flat_hash_map<const BlobEntry*, Digest> digests_;
  RecordWriter record_;
};

class EncodedSource final : public Source {
 public:
  EncodedSource(StoredBlobs blobs, const Recipe& recipe)
      : blobs_(std::move(blobs)), bytes_(recipe.Open(blobs_)) {}

  uint64_t size() const override { return bytes_->size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return bytes_->ReadAt(offset);
  }

 private:
  StoredBlobs blobs_;
  std::unique_ptr<Source> bytes_;
};

}  // namespace

absl::StatusOr<const VersionFiles::File*> VersionFiles::Find(
    const std::string& path) const {
  const auto file = std::ranges::lower_bound(files_, path, {}, PathOf);
  if (file != files_.end() && PathOf(*file) == path) return &*file;
  return Error(Reason::kFileNotFound, "{} has no file {}",
               Quote(indexed_->version().ref()), Quote(path));
}

const Digest& VersionFiles::KeyOf(const File& file) const {
  absl::call_once(keys_once_, [&] {
    KeyMaker maker(*indexed_);
    for (const File& each : files_) keys_.push_back(maker.KeyOf(each));
  });
  return keys_[&file - files_.data()];
}

std::unique_ptr<Source> VersionFiles::Open(const File& file,
                                           VersionReader& reader) const {
  if (file.stored != nullptr) return reader.OpenFile(*file.stored);
  return std::make_unique<EncodedSource>(
      StoredBlobs(reader, file.input->blobs, file.input->specs), file.recipe);
}

absl::StatusOr<std::shared_ptr<const VersionFiles>> VersionFilesCache::Get(
    VersionReader& reader, const v1::Export& view) {
  const VersionRow& version = reader.indexed().version();
  const std::pair key(version.id, KeyOfView(version.digest, view));
  if (auto found = views_.Find(key)) return found;
  DecodeMemory::Reservation scratch(memory_);
  TK_ASSIGN_OR_RETURN(auto made, BuildVersionFiles(reader, registry_, view,
                                                   scratch.callback()));
  // A view keeps its ManifestIndex alive, and takes about as much again.
  uint64_t cost = 2 * reader.indexed().memory_bytes() +
                  view.blobs_size() * kKiB +
                  view.ByteSizeLong() * sizeof(uint64_t);
  for (const VersionFiles::File& file : made->files())
    cost += file.recipe.MemoryBytes();
  views_.Put(key, made, cost);
  return made;
}

v1::FileInfo InfoOf(const FileEntry& file) {
  v1::FileInfo info;
  info.set_path(file.path);
  info.set_size(file.size);
  info.set_format(file.format);
  info.set_notice(file.notice);
  return info;
}

}  // namespace tensorkeep
