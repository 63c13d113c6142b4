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
Digest KeyOf(const Digest& version, v1::Export view) {
  RecordWriter key;
  key.Hash(version);
  key.Map({view.format_options().begin(), view.format_options().end()});
  view.clear_format_options();
  key.Raw(view.SerializeAsString());
  return Digest::Of(key.bytes());
}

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

std::unique_ptr<Source> VersionFiles::Open(const File& file,
                                           VersionReader& reader) const {
  if (file.stored != nullptr) return reader.OpenFile(*file.stored);
  return std::make_unique<EncodedSource>(
      StoredBlobs(reader, file.input->blobs, file.input->specs), file.recipe);
}

absl::StatusOr<std::shared_ptr<const VersionFiles>> VersionFilesCache::Get(
    VersionReader& reader, const v1::Export& view) {
  const VersionRow& version = reader.indexed().version();
  const std::pair key(version.id, KeyOf(version.digest, view));
  if (auto found = views_.Find(key)) return found;
  DecodeMemory::Reservation scratch(memory_);
  TK_ASSIGN_OR_RETURN(auto made, BuildVersionFiles(reader, registry_, view,
                                                   scratch.callback()));
  // A view keeps its ManifestIndex alive, and takes about as much again.
  uint64_t cost =
      2 * reader.indexed().memory_bytes() + view.blobs_size() * kKiB;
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
