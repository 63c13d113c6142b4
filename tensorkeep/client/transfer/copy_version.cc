#include "tensorkeep/client/transfer/copy_version.h"

#include <atomic>
#include <set>
#include <utility>
#include <vector>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/upload.h"
#include "tensorkeep/v1/copy.pb.h"

namespace tensorkeep::client {
namespace {

// One pack on the target, and the most that gRPC can buffer for a stream.
constexpr uint64_t kCopyJobBytes = 32 * kMiB;
constexpr size_t kChunksPerCopyJob = 1024;

class VersionCopy {
 public:
  VersionCopy(Connection& source, Connection& target, const CallOptions& call)
      : source_(source, call), target_(target, call) {}

  absl::StatusOr<CopiedVersion> Copy(const Version& version) {
    TK_RETURN_IF_ERROR(Begin(version.ExactRef(), version.model));
    const absl::Status sent = SendChunks();
    const absl::StatusOr<v1::Version> made = sent.ok() ? Import() : sent;
    if (made.ok())
      return CopiedVersion{version, Plain<Version>(*made), sent_bytes_};
    if (!WasCutShort(made.status()))
      AbortQuietly(target_.connection(), upload_id_);
    return made.status();
  }

  absl::StatusOr<uint64_t> Heal(const Version& version) {
    TK_RETURN_IF_ERROR(
        Begin(version.model + '@' + version.digest, version.model));
    const absl::Status sent = SendChunks();
    AbortQuietly(target_.connection(), upload_id_);
    TK_RETURN_IF_ERROR(sent);
    return sent_bytes_.load();
  }

 private:
  using Positions = std::vector<int>;  // In the exported list of chunks.

  absl::Status Begin(const std::string& source_ref, const std::string& model) {
    TK_RETURN_IF_ERROR(Export(source_ref));
    auto request = RequestFor<v1::BeginUploadRequest>(model);
    v1::BeginUploadResponse begun;
    TK_RETURN_IF_ERROR(Call(target_, "BeginUpload", request, begun));
    upload_id_ = begun.upload_id();
    return absl::OkStatus();
  }

  absl::Status SendChunks() {
    const std::vector<Positions> jobs = PlanJobs();
    return target_.RunJobs(
        jobs.size(), target_.connection().options().streams,
        [&](size_t job, int lane) { return RunJob(jobs[job], lane); });
  }

  absl::Status Export(const std::string& ref) {
    auto request = RequestFor<v1::ExportVersionRequest>(ref);
    return source_.Retry([&] {
      exported_.Clear();
      manifest_.clear();
      v1::ExportVersionResponse head;
      return ReadStream(source_, kControlLane, "ExportVersion", request, head,
                        [&](std::span<const InPiece> /*pieces*/) {
                          manifest_ += head.manifest();
                          exported_.MergeFrom(head);
                          return absl::OkStatus();
                        });
    });
  }

  std::vector<Positions> PlanJobs() {
    std::vector<Positions> jobs;
    std::set<std::string_view> seen;
    uint64_t total = 0;
    uint64_t in_job = kCopyJobBytes;
    for (int position = 0; position < exported_.chunks_size(); ++position) {
      const v1::Chunk& chunk = exported_.chunks(position);
      if (!seen.insert(chunk.sha256()).second) continue;
      if (in_job >= kCopyJobBytes || jobs.back().size() == kChunksPerCopyJob) {
        jobs.emplace_back();
        in_job = 0;
      }
      jobs.back().push_back(position);
      in_job += chunk.size();
      total += chunk.size();
    }
    target_.SetProgress({.total_bytes = total});
    return jobs;
  }

  absl::Status RunJob(const Positions& job, int lane) {
    Retries source_retries(source_);
    Retries target_retries(target_);
    for (Positions left = job;;) {
      const size_t before = left.size();
      TK_ASSIGN_OR_RETURN(left, Missing(left));
      if (left.size() < before) {
        source_retries.Reset();
        target_retries.Reset();
      }
      bool source_failed = false;
      const absl::Status status =
          left.empty() ? absl::OkStatus() : Relay(left, lane, source_failed);
      if (status.ok()) break;
      TK_RETURN_IF_ERROR(
          (source_failed ? source_retries : target_retries).Wait(status));
    }
    for (const int position : job) {
      target_.Advance(exported_.chunks(position).size());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Positions> Missing(const Positions& positions) {
    v1::HoldChunksRequest request;
    request.set_upload_id(upload_id_);
    for (const int position : positions) {
      request.add_sha256(exported_.chunks(position).sha256());
    }
    v1::HoldChunksResponse response;
    TK_RETURN_IF_ERROR(
        Call(target_, "HoldChunks", request, response, Pace::kSlow));
    Positions missing;
    for (const uint32_t index : response.missing()) {
      if (index >= positions.size())
        return BadAnswer("misses an unknown chunk");
      missing.push_back(positions[index]);
    }
    return missing;
  }

  // The target checks each piece against the source's checksum.
  absl::Status Relay(const Positions& positions, int lane,
                     bool& source_failed) {
    auto request = RequestFor<v1::ReadChunksRequest>(
        Plain<Version>(exported_.version()).ReadRef());
    request.mutable_positions()->Add(positions.begin(), positions.end());
    v1::WriteChunksRequest out;
    out.set_upload_id(upload_id_);
    WriteStream stream(target_, lane, "WriteChunks");
    absl::Status written;
    const auto forward = [&](std::span<const InPiece> pieces) {
      std::vector<OutPiece> copies;
      for (const InPiece& piece : pieces) {
        std::string bytes;
        bytes.reserve(piece.size());
        for (const std::string_view fragment : piece.data) bytes += fragment;
        sent_bytes_ += bytes.size();
        copies.push_back({piece.header, Bytes(std::move(bytes))});
      }
      return written = stream.Write(out, copies);
    };
    v1::ReadChunksResponse head;
    const int source_lane =
        kControlLane + 1 + lane % source_.connection().options().streams;
    absl::Status status =
        ReadStream(source_, source_lane, "ReadChunks", request, head, forward);
    source_failed = !status.ok() && written.ok();
    return status.ok() ? stream.Close() : status;
  }

  absl::StatusOr<v1::Version> Import() {
    v1::ImportVersionRequest request;
    request.set_upload_id(upload_id_);
    *request.mutable_version() = exported_.version();
    *request.mutable_annotations() = exported_.annotations();
    const Bytes manifest(std::move(manifest_));
    std::vector<OutPiece> pieces;
    for (size_t at = 0; at < manifest.size(); at += kMaxChunkBytes) {
      OutPiece& piece = pieces.emplace_back();
      piece.data = manifest.Sub(at, kMaxChunkBytes);
      piece.header.set_xxh3(Checksum(piece.data.view()));
      request.add_manifest_chunks(
          std::string(Digest::Of(piece.data.view()).bytes()));
    }
    v1::WriteChunksRequest head;
    head.set_upload_id(upload_id_);
    TK_RETURN_IF_ERROR(target_.Retry([&]() -> absl::Status {
      WriteStream stream(target_, kControlLane + 1, "WriteChunks");
      for (const OutPiece& piece : pieces) {
        TK_RETURN_IF_ERROR(stream.Write(head, {&piece, 1}));
      }
      return stream.Close();
    }));
    v1::ImportVersionResponse response;
    TK_RETURN_IF_ERROR(
        Call(target_, "ImportVersion", request, response, Pace::kSlow));
    return response.version();
  }

  Operation source_;
  Operation target_;  // It has the progress.
  v1::ExportVersionResponse exported_;
  std::string manifest_;
  std::string upload_id_;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

}  // namespace

absl::StatusOr<CopiedVersion> CopyVersion(Connection& source,
                                          Connection& target,
                                          const Version& version,
                                          const CallOptions& call) {
  return About("cannot copy", version.ref,
               VersionCopy(source, target, call).Copy(version));
}

absl::StatusOr<uint64_t> SendMissingChunks(Connection& source,
                                           Connection& target,
                                           const Version& version,
                                           const CallOptions& call) {
  return VersionCopy(source, target, call).Heal(version);
}

}  // namespace tensorkeep::client
