#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/formats/selection.h"
#include "tensorkeep/server/sets/ties.h"

namespace tensorkeep {
namespace {

// A page ends before the entry that would take it past this size.
constexpr size_t kPageBytes = kMiB;
constexpr size_t kEntryFramingBytes = 8;

// Packs entries into messages. An entry is a message with one item in it.
template <typename Response>
class Pager : public Producer {
 public:
  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) final {
    auto& page = static_cast<Response&>(head);
    for (size_t size = 0; !entries_.empty() || Refill(); entries_.pop_front()) {
      const size_t entry_size =
          entries_.front().ByteSizeLong() + kEntryFramingBytes;
      if (size > 0 && size + entry_size > kPageBytes) return Step::kMore;
      size += entry_size;
      page.MergeFrom(entries_.front());
    }
    return Step::kLast;
  }

 protected:
  Response& AddEntry() { return entries_.emplace_back(); }

 private:
  // Adds at least one entry, unless the list has ended.
  virtual bool Refill() = 0;

  std::deque<Response> entries_;
};

class ManifestPager final : public Pager<v1::GetManifestResponse> {
 public:
  ManifestPager(OpenedVersion opened, std::vector<Selected> blobs,
                const v1::GetManifestRequest& request)
      : reader_(std::move(opened.reader)),
        manifest_(reader_->indexed().manifest()),
        blobs_(std::move(blobs)),
        file_(request.blobs().empty() ? 0 : manifest_.files.size()),
        set_(request.blobs().empty() ? 0 : manifest_.sets.size()) {
    v1::GetManifestResponse& first = AddEntry();
    *first.mutable_version() = std::move(opened.version);
    const Metadata& metadata = reader_->indexed().metadata();
    first.mutable_metadata()->insert(metadata.begin(), metadata.end());
    first.set_set(opened.set->name);
    std::string notice =
        NoticeOfCast(reader_->indexed(), blobs_, request.dtype());
    if (!notice.empty()) first.add_notices(std::move(notice));
    if (request.blobs().empty()) AddTies(*opened.set, !request.dtype().empty());
  }

 private:
  bool Refill() override {
    if (file_ < manifest_.files.size()) {
      *AddEntry().add_files() = InfoOf(manifest_.files[file_++]);
    } else if (set_ < manifest_.sets.size()) {
      AddSet(manifest_.sets[set_++]);
    } else if (blob_ < blobs_.size()) {
      AddBlob(blobs_[blob_++]);
    } else {
      return false;
    }
    return true;
  }

  void AddTies(const SetEntry& set, bool casts) {
    const ManifestIndex& indexed = reader_->indexed();
    for (const std::vector<uint32_t>& tie : FindDeclaredTies(manifest_, set)) {
      const BlobEntry& first = manifest_.blobs[tie.front()];
      for (const uint32_t other : std::span(tie).subspan(1)) {
        const BlobEntry& blob = manifest_.blobs[other];
        // A cast would change only one of the two.
        if (casts && indexed.IsQuantized(blob) != indexed.IsQuantized(first))
          continue;
        (*AddEntry().mutable_ties())[blob.spec.name] = first.spec.name;
      }
    }
  }

  void AddSet(const SetEntry& set) {
    v1::WeightSet& out = *AddEntry().add_sets();
    out.set_name(set.name);
    out.set_format(set.format);
    out.set_blob_count(set.blobs.size());
    out.set_size(manifest_.SizeOf(set));
    if (ValidateMetadata(set.metadata).ok()) {
      out.mutable_metadata()->insert(set.metadata.begin(), set.metadata.end());
    }
  }

  void AddBlob(const Selected& blob) {
    std::vector<v1::BlobInfo> infos = ToBlobInfos(blob.Spec());
    if (blob.whole()) infos.front().set_digest(DigestOf(*blob.blob).ToString());
    for (v1::BlobInfo& info : infos) *AddEntry().add_blobs() = std::move(info);
  }

  const std::unique_ptr<VersionReader> reader_;
  const Manifest& manifest_;
  const std::vector<Selected> blobs_;
  size_t file_;
  size_t set_;
  size_t blob_ = 0;
};

class FilePager final : public Pager<v1::ListFilesResponse> {
 public:
  FilePager(OpenedVersion opened, std::shared_ptr<const VersionFiles> view)
      : reader_(std::move(opened.reader)), view_(std::move(view)) {
    v1::ListFilesResponse& first = AddEntry();
    *first.mutable_version() = std::move(opened.version);
    for (const std::string& notice : view_->notices())
      first.add_notices(notice);
  }

 private:
  bool Refill() override {
    if (file_ == view_->files().size()) return false;
    *AddEntry().add_files() = view_->files()[file_++].info;
    return true;
  }

  const std::unique_ptr<VersionReader> reader_;
  const std::shared_ptr<const VersionFiles> view_;
  size_t file_ = 0;
};

}  // namespace

ProducerOr GetManifest(VersionOpener& opener,
                       const v1::GetManifestRequest& request) {
  TK_ASSIGN_OR_RETURN(
      OpenedVersion opened,
      opener.OpenBlobs(request.ref(), request.set(), request.blobs()));
  TK_ASSIGN_OR_RETURN(
      std::vector<Selected> blobs,
      Select(opened.indexed(), *opened.set, request.blobs(), request.dtype()));
  return std::make_unique<ManifestPager>(std::move(opened), std::move(blobs),
                                         request);
}

ProducerOr ListFiles(VersionOpener& opener, VersionFilesCache& views,
                     const v1::ListFilesRequest& request) {
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, opener.Open(request.ref()));
  TK_ASSIGN_OR_RETURN(auto view, views.Get(*opened.reader, request.view()));
  return std::make_unique<FilePager>(std::move(opened), std::move(view));
}

}  // namespace tensorkeep
