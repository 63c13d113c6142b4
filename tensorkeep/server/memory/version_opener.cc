#include "tensorkeep/server/memory/version_opener.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/memory/resident_chunks.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kMaxBytesCachedAtOnce = 64 * kMiB;
constexpr size_t kMaxUnsavedDirectories = 256;

// Empty unless every selector has a name.
std::vector<std::string_view> NamesOf(
    const google::protobuf::RepeatedPtrField<v1::BlobSelector>& selectors) {
  std::vector<std::string_view> names;
  for (const v1::BlobSelector& selector : selectors) {
    if (!selector.has_name()) return {};
    names.push_back(selector.name());
  }
  return names;
}

}  // namespace

absl::StatusOr<OpenedVersion> VersionOpener::Open(std::string_view ref) {
  TK_ASSIGN_OR_RETURN(const VersionRow row, ResolveVersion(store_, ref));
  TK_ASSIGN_OR_RETURN(auto indexed, WholeIndex(row));
  return Assemble(row, std::move(indexed));
}

absl::StatusOr<OpenedVersion> VersionOpener::OpenSet(std::string_view ref,
                                                     const std::string& set) {
  return OpenBlobs(ref, set, {});
}

absl::StatusOr<OpenedVersion> VersionOpener::OpenBlobs(
    std::string_view ref, const std::string& set,
    const google::protobuf::RepeatedPtrField<v1::BlobSelector>& selectors) {
  TK_ASSIGN_OR_RETURN(const VersionRow row, refs_.Resolve(ref));
  std::shared_ptr<const ManifestIndex> indexed = indexes_.Find(KeyOf(row));
  if (indexed == nullptr &&
      BlobDirectory::IsWorthHaving(row.blob_count + row.file_count, row.size)) {
    const auto excerpt = Excerpt(row, set, NamesOf(selectors));
    const Reason reason = ReasonOf(excerpt.status());
    if (reason == Reason::kSetNotFound) return excerpt.status();
    if (reason == Reason::kDamagedData) SaveDirectorySoon(row.ToProto());
    indexed = excerpt.value_or(nullptr);
  }
  if (indexed == nullptr) {
    TK_ASSIGN_OR_RETURN(indexed, WholeIndex(row));
  }
  OpenedVersion opened = Assemble(row, std::move(indexed));
  TK_ASSIGN_OR_RETURN(opened.set, opened.indexed().FindSet(set));
  return opened;
}

absl::StatusOr<OpenedVersion> VersionOpener::OpenInMemory(
    const std::string& ref, const std::string& set) {
  const std::optional<VersionRow> row = refs_.Find(ref);
  if (!row) return NotInMemory();
  std::shared_ptr<const ManifestIndex> indexed = indexes_.Find(KeyOf(*row));
  if (indexed == nullptr) return NotInMemory();
  TK_ASSIGN_OR_RETURN(const SetEntry* found, indexed->FindSet(set));
  auto chunks = std::make_shared<ResidentChunks>(caches_.host(), row->id);
  return OpenedVersion{row->ToProto(),
                       std::make_unique<VersionReader>(
                           store_, std::move(chunks), std::move(indexed)),
                       found};
}

void VersionOpener::Expect(std::span<const ManifestIndex* const> versions) {
  std::map<std::string_view, std::vector<ChunkRef>> absent;  // By namespace.
  for (const ManifestIndex* indexed : versions) {
    for (const ChunkRef* ref : indexed->chunks()) {
      if (!caches_.host().HasChunk(indexed->space(), ref->hash) &&
          caches_.host().ImagesOf(indexed->version().id).empty()) {
        absent[indexed->space()].push_back(*ref);
      }
    }
  }
  for (const auto& [space, refs] : absent)
    chunks_.Expect(space, refs, ChunkForm::kPlain);
}

void VersionOpener::SaveDirectorySoon(const v1::Version& version) {
  if (!BlobDirectory::IsWorthHaving(version.blob_count() + version.file_count(),
                                    version.size())) {
    return;
  }
  const std::string& ref = version.ref();
  const absl::MutexLock lock(&unsaved_mutex_);
  if (unsaved_.size() >= kMaxUnsavedDirectories || !unsaved_.insert(ref).second)
    return;
  saver_.Run([this, ref] {
    if (const absl::Status status = SaveDirectory(ref); !status.ok()) {
      Log(LogLevel::kDebug, "saved no directory of {}: {}", Quote(ref),
          MessageOf(status));
    }
    const absl::MutexLock done(&unsaved_mutex_);
    unsaved_.erase(ref);
  });
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> VersionOpener::IndexOf(
    std::string_view ref, v1::Version& version) {
  TK_ASSIGN_OR_RETURN(const VersionRow row, ResolveVersion(store_, ref));
  version = row.ToProto();
  return WholeIndex(row);
}

OpenedVersion VersionOpener::Assemble(
    const VersionRow& row, std::shared_ptr<const ManifestIndex> indexed) {
  // Fresh pages can cost more than the disk does, and a large version is often
  // read only once.
  const bool large =
      row.size > std::min(kMaxBytesCachedAtOnce, caches_.host().budget() / 2);
  auto chunks = std::make_shared<ResidentChunks>(
      caches_, chunks_, row.id,
      large ? ResidentChunks::Keep::kIfReadAgain : ResidentChunks::Keep::kYes);
  OpenedVersion opened{row.ToProto()};
  opened.reader = std::make_unique<VersionReader>(store_, std::move(chunks),
                                                  std::move(indexed));
  return opened;
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> VersionOpener::WholeIndex(
    const VersionRow& row) {
  if (auto indexed = indexes_.Find(KeyOf(row))) return indexed;
  const absl::MutexLock loading(&loading_[row.id % loading_.size()]);
  if (auto indexed = indexes_.Find(KeyOf(row))) return indexed;
  TK_ASSIGN_OR_RETURN(auto indexed, ManifestIndex::Load(store_, row));
  indexes_.Put(KeyOf(row), indexed, indexed->memory_bytes());
  return indexed;
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> VersionOpener::Excerpt(
    const VersionRow& row, const std::string& set,
    std::span<const std::string_view> names) {
  if (names.empty()) return nullptr;
  auto directory = directories_.Find(KeyOf(row));
  if (directory == nullptr) {
    TK_ASSIGN_OR_RETURN(directory, BlobDirectory::Open(store_, row));
    directories_.Put(KeyOf(row), directory,
                     directory->outline().memory_bytes());
  }
  return directory->Excerpt(store_, set, names);
}

absl::Status VersionOpener::SaveDirectory(const std::string& ref) {
  const CancelCheck running = [this] { return CheckRunning(stopping_); };
  TK_RETURN_IF_ERROR(running());
  TK_ASSIGN_OR_RETURN(const VersionRow row, ResolveVersion(store_, ref));
  TK_ASSIGN_OR_RETURN(const auto indexed, WholeIndex(row));
  return BlobDirectory::Save(store_, *indexed, running);
}

}  // namespace tensorkeep
