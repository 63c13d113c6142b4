#include "tensorkeep/server/hub/draft_upload.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/file_planning.h"
#include "tensorkeep/server/api/piece_coder.h"
#include "tensorkeep/storage/ingest/uploads.h"

namespace tensorkeep::hub {
namespace {

// A smaller file shares a writer, and so its syncs, with the other small ones.
constexpr uint64_t kMinBytesForOwnWriter = 32 * kMiB;
constexpr size_t kWritersPerCommit = 4;
constexpr int kPartsPerDeclaration = 4096;

using Entry = std::pair<const std::string, DraftFile>;

// The parent's blobs that came in no file stay blobs, unless the commit changes
// a file that shows them. Then all such files become real ones.
const SetEntry* KeptDirectSet(const Draft& draft) {
  const Revision& parent = draft.parent();
  const bool kept =
      std::ranges::all_of(parent.files(), [&](const Revision::File& file) {
        return file.stored != nullptr || draft.Keeps(file);
      });
  return kept && !parent.empty()
             ? parent.view().indexed().manifest().direct_set()
             : nullptr;
}

absl::Status Cite(UploadWriter& writer, v1::Piece piece, uint64_t offset,
                  const ChunkRef& chunk) {
  piece.set_offset(offset);
  piece.set_chunk_sha256(std::string(chunk.hash.bytes()));
  return writer.Write(piece, {});
}

class DraftUpload {
 public:
  DraftUpload(Call& call, Draft& draft)
      : call_(call), draft_(draft), direct_(KeptDirectSet(draft)) {
    for (Entry& entry : draft.files()) {
      const Revision::File* const old = draft.parent().Find(entry.first);
      if (direct_ == nullptr || old == nullptr || old->stored != nullptr)
        files_.push_back(&entry);
    }
  }

  absl::StatusOr<v1::CommitUploadResponse> Run(const v1::WriteOptions& options,
                                               std::string unfinished) {
    v1::BeginUploadRequest request;
    request.set_ref(call_.model);
    *request.mutable_options() = options;
    TK_ASSIGN_OR_RETURN(const auto begun, call_.Run<v1::BeginUploadResponse>(
                                              "BeginUpload", request));
    id_ = begun.upload_id();
    absl::Cleanup abort = [this] {
      v1::AbortUploadRequest aborted;
      aborted.set_upload_id(id_);
      AbortUpload(store_, aborted).IgnoreError();
    };
    TK_RETURN_IF_ERROR(Declare());
    TK_RETURN_IF_ERROR(WriteAll());

    Committer::Amendment amendment{
        .parent = draft_.parent().version().number(),
        .leniency = {.unfinished = std::move(unfinished)}};
    for (const Entry* entry : files_) {
      const auto& [path, file] = *entry;
      if (file.sha256) continue;
      const FileEntry* const stored = file.stored->stored;
      amendment.leniency.inherited[path] =
          stored != nullptr ? stored->format : "";
    }
    TK_ASSIGN_OR_RETURN(auto committed,
                        call_.backend<Committer>().Amend(
                            id_, std::move(amendment), call_.cancel_check()));
    std::move(abort).Cancel();
    return committed;
  }

 private:
  const Manifest& parent_manifest() const {
    return draft_.parent().view().indexed().manifest();
  }

  absl::Status Declare() {
    v1::ExtendUploadRequest request;
    const auto flush = [&](int least) {
      if (request.files_size() + request.blobs_size() < least)
        return absl::OkStatus();
      request.set_upload_id(id_);
      return ExtendUpload(store_, std::exchange(request, {}));
    };
    for (const Entry* entry : files_) {
      const auto& [path, file] = *entry;
      v1::FileSpec& spec = *request.add_files();
      spec.set_path(path);
      spec.set_size(file.size);
      if (file.sha256) spec.set_sha256(ToHex(file.sha256->bytes()));
      TK_RETURN_IF_ERROR(flush(kPartsPerDeclaration));
    }
    TK_RETURN_IF_ERROR(
        ForEachDirectTile([&](const BlobSpec& spec, const Tile& tile) {
          v1::BlobInfo& info = *request.add_blobs();
          ToProto(spec, info.mutable_spec());
          if (spec.is_dense()) ToProto(tile.box, info.mutable_tile());
          return flush(kPartsPerDeclaration);
        }));
    return flush(1);
  }

  absl::Status ForEachDirectTile(
      absl::FunctionRef<absl::Status(const BlobSpec&, const Tile&)> visit)
      const {
    if (direct_ == nullptr) return absl::OkStatus();
    for (const uint32_t index : direct_->blobs) {
      const BlobEntry& blob = parent_manifest().blobs[index];
      for (const Tile& tile : blob.tiles)
        TK_RETURN_IF_ERROR(visit(blob.spec, tile));
    }
    return absl::OkStatus();
  }

  // The first job has all that is stored, since a version's reader is not
  // thread-safe.
  absl::Status WriteAll() {
    std::vector<std::vector<Entry*>> jobs(1);
    for (Entry* entry : files_) {
      const DraftFile& file = entry->second;
      const bool alone =
          file.open != nullptr && file.size >= kMinBytesForOwnWriter;
      (alone ? jobs.emplace_back() : jobs.front()).push_back(entry);
    }
    return Executor(kWritersPerCommit - 1)
        .ForEach(jobs.size(), [&](size_t job) {
          TK_ASSIGN_OR_RETURN(
              const auto writer,
              OpenWriter(store_, decoder_, call_.backend<DecodeMemory>(), id_));
          writer->TrustCitedChunks();
          if (job == 0) TK_RETURN_IF_ERROR(CiteDirectBlobs(*writer));
          for (Entry* entry : jobs[job])
            TK_RETURN_IF_ERROR(WriteFile(*writer, entry->first, entry->second));
          return writer->Finish();
        });
  }

  absl::Status CiteDirectBlobs(UploadWriter& writer) const {
    return ForEachDirectTile([&](const BlobSpec& spec, const Tile& tile) {
      v1::Piece piece;
      piece.set_blob(spec.name);
      piece.mutable_tile_start()->Add(tile.box.start.begin(),
                                      tile.box.start.end());
      uint64_t offset = 0;
      for (const ChunkRef& chunk : tile.chunks) {
        TK_RETURN_IF_ERROR(Cite(writer, piece, offset, chunk));
        offset += chunk.size;
      }
      return absl::OkStatus();
    });
  }

  absl::Status WriteFile(UploadWriter& writer, const std::string& path,
                         const DraftFile& file) const {
    Served served;
    if (file.open != nullptr) {
      TK_ASSIGN_OR_RETURN(served.source, About("file", path, file.open()));
    }
    if (served.source == nullptr) {
      const VersionFiles& view = file.from->view();
      served.source = view.Open(*file.stored, file.from->reader());
      if (file.stored->stored != nullptr)
        served.chunk_at =
            ChunksOf(view.indexed().manifest(), *file.stored->stored);
    } else if (file.size >= kMinSurveyedFileBytes) {
      TK_RETURN_IF_ERROR(SurveyFile(writer, decoder_, path, *served.source,
                                    call_.cancel_check()));
    }
    v1::Piece piece;
    piece.set_file(path);
    for (uint64_t offset = 0; offset < file.size;) {
      TK_RETURN_IF_ERROR(call_.cancel_check()());
      if (const ChunkRef* chunk = served.chunk_at(offset).ref) {
        TK_RETURN_IF_ERROR(Cite(writer, piece, offset, *chunk));
        offset += chunk->size;
        continue;
      }
      TK_ASSIGN_OR_RETURN(const Bytes some,
                          About("file", path, served.source->ReadAt(offset)));
      const std::string_view bytes = some.view();
      piece.set_offset(offset);
      TK_RETURN_IF_ERROR(writer.Write(piece, {&bytes, 1}));
      offset += some.size();
    }
    return absl::OkStatus();
  }

  Call& call_;
  Store& store_ = call_.backend<Store>();
  Decoder& decoder_ = call_.backend<Decoder>();
  Draft& draft_;
  const SetEntry* const direct_;  // Null if no blobs stay outside files.
  std::vector<Entry*> files_;
  std::string id_;
};

}  // namespace

absl::StatusOr<v1::CommitUploadResponse> StoreDraft(
    Call& call, Draft& draft, const v1::WriteOptions& options,
    std::string unfinished) {
  return DraftUpload(call, draft).Run(options, std::move(unfinished));
}

}  // namespace tensorkeep::hub
