#include "tensorkeep/client/transfer/send.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/transfer/known_chunks.h"
#include "tensorkeep/client/transfer/trays.h"
#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep::client {
namespace {

// Each job ends in a sync on the server.
constexpr uint64_t kMaxJobBytes = 256 * kMiB;
constexpr size_t kMaxRangesPerJob = 16'384;
constexpr size_t kPieceFramingBytes = 16;

// How much is hashed and looked for at a time, and how much one message cites:
// the server reads that back before it takes the next.
constexpr uint64_t kLookAheadBytes = 16 * kMiB;

// Packs chunks into the messages of one Write stream.
//
// Even the caller's memory is copied, onto a tray or into a block that the
// message owns: gRPC can keep a failed write long after the caller has been
// answered. The checksum and the socket then read the block from the CPU's
// cache.
class ChunkSender {
 public:
  ChunkSender(Operation& operation, int lane, const std::string& upload_id)
      : operation_(operation),
        slots_(operation),
        stream_(operation, lane, "Write") {
    head_.set_upload_id(upload_id);
  }

  // `size` is from 1 to kMaxChunkBytes. `upcoming` is as for PartReader::Read.
  absl::Status Add(const Part& part, uint64_t offset, size_t size,
                   uint64_t upcoming) {
    if (data_bytes_ > 0 && data_bytes_ + size > block_.size())
      TK_RETURN_IF_ERROR(Flush());
    if (data_bytes_ == 0) TK_RETURN_IF_ERROR(BeginBlock());
    const Stopwatch working;
    TK_RETURN_IF_ERROR(reader_.Read(
        part, offset, block_.span().subspan(data_bytes_, size), upcoming));
    OutPiece piece{.data = block_.bytes().Sub(data_bytes_, size)};
    piece.header.set_xxh3(Checksum(piece.data.view()));
    if (slot_) {
      piece.header.set_tray_offset(*slot_ + data_bytes_);
      piece.header.set_tray_size(size);
      piece.data = {};
    } else if (size >= codec::kMinBytesToSend && !has_tray() &&
               gauge_.is_bottleneck()) {
      Compress(part, piece);
    }
    data_bytes_ += size;
    sample_.client_busy += working.elapsed();
    return Queue(part, offset, std::move(piece));
  }

  absl::Status Cite(const Part& part, const PartRange& chunk,
                    const Digest& hash) {
    OutPiece piece;
    piece.header.set_chunk_sha256(std::string(hash.bytes()));
    cited_bytes_ += chunk.size;
    return Queue(part, chunk.offset, std::move(piece));
  }

  // Counts time that the caller spent working for this stream.
  void CountAsBusy(absl::Duration time) { sample_.client_busy += time; }

  // OK means that all that was added is durable.
  absl::Status Close() {
    TK_RETURN_IF_ERROR(Flush());
    v1::WriteResponse answer;
    TK_RETURN_IF_ERROR(stream_.Close(answer));
    if (has_tray()) {
      slots_.Finish();
      return absl::OkStatus();
    }
    sample_.elapsed = clock_.elapsed();
    sample_.server_busy = absl::Microseconds(answer.busy_micros());
    gauge_.Note(sample_);
    return absl::OkStatus();
  }

 private:
  bool has_tray() const { return slots_.tray() != nullptr; }

  absl::Status BeginBlock() {
    slot_ = slots_.Next();
    if (slot_) {
      head_.set_tray(slots_.tray()->name);
      block_ = slots_.tray()->memory.Sub(*slot_, TraySlots::kSlotBytes);
      return absl::OkStatus();
    }
    TK_ASSIGN_OR_RETURN(block_, HostDevice().Allocate(kMaxChunkBytes));
    return absl::OkStatus();
  }

  static void Compress(const Part& part, OutPiece& piece) {
    const std::string_view plain = piece.data.view();
    std::optional<std::string> frame =
        codec::Compress(plain, !part.is_file() && part.spec->is_tensor()
                                   ? codec::Element::Of(part.spec->dtype)
                                   : codec::Element::Guess(plain));
    if (!frame) return;
    piece.header.set_coding(v1::CODING_COMPRESSED);
    piece.header.set_plain_size(plain.size());
    piece.data = Bytes(*std::move(frame));
  }

  absl::Status Queue(const Part& part, uint64_t offset, OutPiece piece) {
    if (part.is_file()) {
      piece.header.set_file(part.name);
    } else {
      piece.header.set_blob(part.name);
    }
    if (part.tile != nullptr) {
      piece.header.mutable_tile_start()->Add(part.tile->start.begin(),
                                             part.tile->start.end());
    }
    piece.header.set_offset(offset);
    header_bytes_ += piece.header.ByteSizeLong() + kPieceFramingBytes;
    sample_.wire_bytes += piece.data.size();
    gauge_.Count(piece.data.size(), absl::Now());
    pieces_.push_back(std::move(piece));
    return header_bytes_ > kMiB || cited_bytes_ >= kLookAheadBytes
               ? Flush()
               : absl::OkStatus();
  }

  absl::Status Flush() {
    TK_RETURN_IF_ERROR(stream_.Write(head_, pieces_));
    operation_.Advance(data_bytes_ + cited_bytes_);
    head_.Clear();
    pieces_.clear();
    block_ = {};
    data_bytes_ = header_bytes_ = cited_bytes_ = 0;
    return absl::OkStatus();
  }

  Operation& operation_;
  TraySlots slots_;
  WriteStream stream_;
  PartReader reader_;
  LinkGauge& gauge_ = operation_.connection().uplink();
  const Stopwatch clock_;
  LinkGauge::Sample sample_;

  v1::WriteRequest head_;
  std::vector<OutPiece> pieces_;
  Buffer block_;
  std::optional<size_t> slot_;  // Where the block is on the tray, if it is.
  size_t data_bytes_ = 0;
  size_t header_bytes_ = 0;
  uint64_t cited_bytes_ = 0;
};

// The jobs of one upload. Thread-safe.
class JobSender {
 public:
  // When to look for chunks that need not be sent.
  enum class Citing : uint8_t { kNever, kOnSlowLinks, kAlways };

  JobSender(Operation& operation, const std::string& upload_id,
            std::span<const Part> parts, Citing citing)
      : operation_(operation),
        upload_id_(upload_id),
        parts_(parts),
        citing_(citing) {}

  // On one stream.
  absl::Status Send(const Job& job, int lane) {
    absl::Status status = SendChunks(job, lane);
    if (ReasonOf(status) != Reason::kChunkNotFound) return status;
    // A cited chunk was collected or is damaged, and others may be too. So the
    // retry sends every byte, which also heals them.
    citing_ = Citing::kNever;
    return MakeError(Reason::kInterrupted, MessageOf(status));
  }

  // The same, but first a short stream if the link has yet to be gauged.
  absl::Status ProbeAndSend(Job job, int lane) {
    if (gauge_.seen_bytes() == 0 && !CanUseTray(operation_)) {
      const Job probe = TakeFront(job, LinkGauge::kProbeBytes,
                                  [&](size_t part, uint64_t offset) {
                                    return parts_[part].cuts.NextCut(offset);
                                  });
      TK_RETURN_IF_ERROR(Send(probe, lane));
    }
    return job.empty() ? absl::OkStatus() : Send(job, lane);
  }

 private:
  absl::Status SendChunks(const Job& job, int lane) {
    std::vector<PartRange> chunks;
    std::vector<uint64_t> upcoming;  // For each: what follows it in its range.
    for (const PartRange& range : job) {
      ForEachChunk(parts_, {&range, 1}, [&](const PartRange& one) {
        chunks.push_back(one);
        upcoming.push_back(range.offset + range.size - one.offset - one.size);
      });
    }
    ChunkSender sender(operation_, lane, upload_id_);
    for (std::span<const PartRange> rest = chunks; !rest.empty();) {
      size_t count = 0;
      for (uint64_t bytes = 0;
           bytes < kLookAheadBytes &&
           count < std::min(rest.size(), kMaxChunksToFind);) {
        bytes += rest[count++].size;
      }
      TK_RETURN_IF_ERROR(SendSome(
          rest.first(count), std::span(upcoming).last(rest.size()), sender));
      rest = rest.subspan(count);
    }
    return sender.Close();
  }

  absl::Status SendSome(std::span<const PartRange> chunks,
                        std::span<const uint64_t> upcoming,
                        ChunkSender& sender) {
    std::vector<std::optional<Digest>> known(chunks.size());
    if (citing_ == Citing::kAlways ||
        (citing_ == Citing::kOnSlowLinks && gauge_.is_bottleneck())) {
      const Stopwatch working;
      TK_ASSIGN_OR_RETURN(known,
                          FindKnown(operation_, upload_id_, parts_, chunks));
      sender.CountAsBusy(working.elapsed());
    }
    for (size_t i = 0; i < chunks.size(); ++i) {
      const PartRange& chunk = chunks[i];
      const Part& part = parts_[chunk.part];
      TK_RETURN_IF_ERROR(
          known[i] ? sender.Cite(part, chunk, *known[i])
                   : sender.Add(part, chunk.offset, chunk.size, upcoming[i]));
    }
    return absl::OkStatus();
  }

  Operation& operation_;
  const std::string& upload_id_;
  const std::span<const Part> parts_;
  const LinkGauge& gauge_ = operation_.connection().uplink();
  std::atomic<Citing> citing_;
};

uint64_t SizeOf(std::span<const Part> parts) {
  uint64_t total = 0;
  for (const Part& part : parts) total += part.size();
  return total;
}

// The last cut that is not after `offset`.
uint64_t CutBefore(const CutPlan& cuts, uint64_t offset) {
  uint64_t cut = 0;
  while (cut < offset && cuts.NextCut(cut) <= offset) cut = cuts.NextCut(cut);
  return cut;
}

}  // namespace

absl::Status SendHeads(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::span<const PartRange> heads,
                       std::span<uint64_t> sent) {
  operation.SetProgress({0, SizeOf(parts)});
  JobSender sender(operation, upload_id, parts, JobSender::Citing::kNever);
  return operation.RunJobs(
      heads.size(), operation.connection().options().streams,
      [&](size_t job, int lane) {
        const PartRange& head = heads[job];
        const absl::Status status = sender.Send({head}, lane);
        if (status.ok()) sent[head.part] = head.size;
        return status;
      });
}

std::vector<PartRange> AfterHeads(std::span<const Part> parts,
                                  std::span<const uint64_t> sent) {
  std::vector<PartRange> missing;
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t start = CutBefore(parts[i].cuts, sent[i]);
    missing.push_back({i, start, parts[i].size() - start});
  }
  return missing;
}

absl::StatusOr<std::vector<PartRange>> FetchMissing(
    Operation& operation, const std::string& upload_id,
    std::span<const Part> parts) {
  std::map<PartKey, size_t> index;
  for (size_t i = 0; i < parts.size(); ++i) {
    index[KeyOf(parts[i])] = i;
  }
  std::vector<PartRange> missing;
  v1::GetUploadRequest request;
  request.set_upload_id(upload_id);
  do {
    v1::GetUploadResponse response;
    TK_RETURN_IF_ERROR(Call(operation, "GetUpload", request, response));
    for (const v1::MissingRange& range : response.missing()) {
      const auto found = index.find(KeyOf(
          range.has_file(), range.has_file() ? range.file() : range.blob(),
          {range.tile_start().begin(), range.tile_start().end()}));
      if (found == index.end()) continue;  // It is another writer's.
      if (range.offset() > parts[found->second].size() ||
          range.size() > parts[found->second].size() - range.offset()) {
        return BadAnswer("misses bytes that were never declared");
      }
      missing.push_back({found->second, range.offset(), range.size()});
    }
    request.set_page_token(response.next_page_token());
  } while (!request.page_token().empty());
  return missing;
}

absl::Status SendParts(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::vector<PartRange> missing) {
  const uint64_t total = SizeOf(parts);
  operation.connection().trays().Expect(TotalBytes(missing));
  const int streams = operation.connection().options().streams;
  uint64_t job_bytes = JobBytesFor(TotalBytes(missing), streams, kMaxJobBytes);
  TK_ASSIGN_OR_RETURN(const bool some_known,
                      SomeAreKnown(operation, upload_id, parts, missing));
  JobSender sender(operation, upload_id, parts,
                   some_known ? JobSender::Citing::kAlways
                              : JobSender::Citing::kOnSlowLinks);

  for (Retries retries(operation);;) {
    const uint64_t left = TotalBytes(missing);
    operation.SetProgress({total - left, total});
    const std::vector<Job> jobs =
        SplitIntoJobs(missing, job_bytes, kMaxRangesPerJob,
                      [&](size_t part, uint64_t offset) {
                        return parts[part].cuts.NextCut(offset);
                      });
    const absl::Status status =
        operation.RunJobs(jobs.size(), streams, [&](size_t job, int lane) {
          return sender.ProbeAndSend(jobs[job], lane);
        });
    if (status.ok()) return absl::OkStatus();
    TK_RETURN_IF_ERROR(retries.Wait(status));

    TK_ASSIGN_OR_RETURN(missing, FetchMissing(operation, upload_id, parts));
    if (TotalBytes(missing) < left) {
      retries.Reset();
    } else if (ReasonOf(status) != Reason::kOverloaded) {
      // Only a finished stream is sure to be durable, so try shorter ones.
      job_bytes = std::max<uint64_t>(job_bytes / 4, kMaxChunkBytes);
    }
  }
}

}  // namespace tensorkeep::client
