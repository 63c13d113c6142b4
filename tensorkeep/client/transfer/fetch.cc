#include "tensorkeep/client/transfer/fetch.h"

#include <algorithm>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <memory>
#include "absl/time/clock.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/transfer/trays.h"
#include "tensorkeep/tensor/codec/codec.h"

namespace tensorkeep::client {
namespace {

// The limit on bytes requested but not yet consumed, over all streams. gRPC
// would otherwise buffer hundreds of MiB ahead of a slow sink, and capping its
// receive window would also fix that window near 1 MiB.
constexpr uint64_t kWindowBytes = 48 * kMiB;

uint64_t NextMebibyte(size_t /*part*/, uint64_t offset) {
  return (offset / kMaxChunkBytes + 1) * kMaxChunkBytes;
}

// Reads one job.
class JobFetch {
 public:
  // With a `local_copy`, it asks for a patch, and adds to `wrong` the ranges
  // that the patch did not make right.
  JobFetch(Operation& operation, const Reader& reader, LocalCopy* local_copy,
           std::vector<PartRange>& wrong)
      : operation_(operation),
        reader_(reader),
        local_copy_(local_copy),
        wrong_(wrong) {}

  absl::Status Run(Job job, int lane) {
    tray_ = TakeTray(operation_);
    while (!job.empty()) {
      // The first requests are short, so that a slow link is soon found out.
      const uint64_t most =
          local_copy_ != nullptr || tray_ != nullptr
              ? kWindowBytes
              : std::max(LinkGauge::kProbeBytes, gauge_.seen_bytes());
      Job front = TakeFront(job, most, NextMebibyte);
      for (rest_ = front; !rest_.empty();) {
        const absl::Status status = Request(lane);
        if (status.ok()) break;
        tray_.reset();
        // If the fault is in a stored frame, only the server can tell.
        if (ReasonOf(status) == Reason::kChecksumMismatch) mismatched_ = true;
        TK_RETURN_IF_ERROR(retries_.Wait(status));
      }
      if (!rest_.empty()) return BadAnswer("ended a read early");
    }
    operation_.connection().trays().Return(std::move(tray_));
    return absl::OkStatus();
  }

 private:
  absl::Status Request(int lane) {
    v1::Transfer transfer;
    transfer.set_compress(tray_ == nullptr && gauge_.is_bottleneck());
    if (tray_ != nullptr) transfer.set_tray(tray_->name);
    transfer.set_as_stored(tray_ == nullptr && !mismatched_);
    if (local_copy_ != nullptr) transfer.set_held_ref(local_copy_->ref());
    transfer.set_sorted_deltas(true);
    selector_ = 0;
    // From the first message on, which leaves out the wait for a connection.
    std::optional<Stopwatch> clock;
    LinkGauge::Sample sample;
    const auto take = [&](std::span<const InPiece> pieces,
                          uint32_t busy_micros) {
      const Stopwatch working;
      for (const InPiece& piece : pieces) {
        TK_RETURN_IF_ERROR(piece.header.tray_size() > 0
                               ? TakeFromTray(piece.header)
                               : Take(piece));
        gauge_.Count(piece.size(), absl::Now());
        if (clock) sample.wire_bytes += piece.size();
      }
      if (!clock) {
        clock.emplace();
        return absl::OkStatus();
      }
      sample.elapsed = clock->elapsed();
      sample.client_busy += working.elapsed();
      sample.server_busy += absl::Microseconds(busy_micros);
      return absl::OkStatus();
    };
    TK_RETURN_IF_ERROR(reader_.request(lane, rest_, transfer, take));
    if (tray_ == nullptr) gauge_.Note(sample);
    return absl::OkStatus();
  }

  absl::Status TakeFromTray(const v1::Piece& header) {
    if (tray_ == nullptr ||
        uint64_t{header.tray_offset()} + header.tray_size() > kTrayBytes)
      return BadAnswer("sent a piece that is on no tray");
    return Take(
        {header,
         {{tray_->memory.data() + header.tray_offset(), header.tray_size()}}});
  }

  absl::Status Take(const InPiece& piece) {
    const v1::Piece& header = piece.header;
    const bool plain = header.coding() == v1::CODING_UNSPECIFIED;
    const size_t size = plain ? piece.size() : header.plain_size();
    if (size == 0) return absl::OkStatus();
    if (rest_.empty() || header.selector() != selector_ ||
        header.offset() != rest_.front().offset || size > rest_.front().size ||
        !header.has_xxh3() || (!plain && size > kMaxChunkBytes)) {
      return BadAnswer("sent a piece out of order, or without a checksum");
    }
    PartRange& range = rest_.front();
    const PartRange place{range.part, range.offset, size};
    if (plain) {
      TK_RETURN_IF_ERROR(Deliver(place, piece.data, header.xxh3()));
    } else if (header.coding() == v1::CODING_COMPRESSED) {
      const std::string_view data = Expand(piece, size, {});
      TK_RETURN_IF_ERROR(Deliver(place, {&data, 1}, header.xxh3()));
    } else {
      TK_RETURN_IF_ERROR(Patch(place, piece));
    }
    retries_.Reset();
    range.offset += size;
    range.size -= size;
    if (range.size == 0) {
      rest_ = rest_.subspan(1);
      ++selector_;
    }
    return absl::OkStatus();
  }

  // Empty if the frame is malformed.
  std::string_view Expand(const InPiece& piece, size_t size,
                          std::string_view base) {
    plain_.resize(size);
    if (!codec::Expand(piece.Joined(frame_), plain_, base).ok()) return {};
    return plain_;
  }

  absl::Status Deliver(const PartRange& place, Fragments data,
                       uint64_t checksum) {
    if (Checksum(data) == checksum) return Sink(place, data);
    return reader_.blame(
        place.part,
        Error(Reason::kChecksumMismatch,
              "the bytes at offset {} were damaged on the way", place.offset));
  }

  absl::Status Sink(const PartRange& place, Fragments data) {
    const absl::Status taken = reader_.sink(place.part, place.offset, data);
    if (!taken.ok()) return operation_.Stop(taken);
    operation_.Advance(place.size);
    return absl::OkStatus();
  }

  absl::Status Patch(const PartRange& place, const InPiece& piece) {
    if (local_copy_ == nullptr) return BadAnswer("sent a patch unasked");
    const uint64_t checksum = piece.header.xxh3();
    const uint64_t from = piece.header.held_offset();
    base_.resize(place.size);
    if (local_copy_->Read(place.part, from, base_)) {
      // The local bytes may be right already, even if a delta was sent.
      const bool same = Checksum(base_) == checksum;
      if (same && from == place.offset) {
        local_copy_->Keep(place, checksum);
        operation_.Advance(place.size);
        return absl::OkStatus();
      }
      const std::string_view data =
          same ? std::string_view{base_} : Expand(piece, place.size, base_);
      if (same || Checksum(data) == checksum) return Sink(place, {&data, 1});
    }
    if (!wrong_.empty() && wrong_.back().part == place.part &&
        wrong_.back().offset + wrong_.back().size == place.offset) {
      wrong_.back().size += place.size;
    } else {
      wrong_.push_back(place);
    }
    return absl::OkStatus();
  }

  Operation& operation_;
  const Reader& reader_;
  LocalCopy* const local_copy_;
  std::vector<PartRange>& wrong_;
  LinkGauge& gauge_ = operation_.connection().downlink();
  std::span<PartRange> rest_;
  uint32_t selector_ = 0;  // Of rest_.front(), in the current request.
  Retries retries_{operation_};
  std::unique_ptr<Tray> tray_;  // May be null.
  bool mismatched_ = false;
  std::string frame_;
  std::string base_;
  std::string plain_;
};

// How a read is divided.
struct Division {
  int streams = 1;
  uint64_t max_job_bytes = 0;
};

// More streams than cores only push each other's bytes out of the CPU's caches.
// A socket keeps a core busy at each end, where the ends of a tray take turns,
// and leave gaps for other streams.
Division Divide(Operation& operation, Order order) {
  const Connection& connection = operation.connection();
  const bool tray = CanUseTray(operation);
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  int wanted = connection.is_loopback() ? cores / 2 : cores;
  if (tray) wanted = 2 * cores;
  if (order == Order::kSequential) wanted = 1;
  const int streams = std::clamp(wanted, 1, connection.options().streams);
  // A job ends at a cut, which may be almost a chunk past its size.
  return {streams, tray ? kTrayBytes - kMaxChunkBytes : kWindowBytes / streams};
}

// Returns the ranges that a patch did not make right.
absl::StatusOr<std::vector<PartRange>> FetchOnce(
    Operation& operation, std::span<const PartRange> ranges, Division division,
    const Reader& reader, LocalCopy* local_copy) {
  const int streams = division.streams;
  std::vector<Job> jobs = SplitIntoJobs(
      ranges, JobBytesFor(TotalBytes(ranges), streams, division.max_job_bytes),
      kMaxSelectorsPerRequest, NextMebibyte);
  std::vector<std::vector<PartRange>> wrong(jobs.size());
  TK_RETURN_IF_ERROR(
      operation.RunJobs(jobs.size(), streams, [&](size_t job, int lane) {
        const absl::Status status =
            JobFetch(operation, reader, local_copy, wrong[job])
                .Run(std::move(jobs[job]), lane);
        return status.ok() ? status : operation.Stop(status);
      }));
  std::vector<PartRange> all;
  for (const auto& some : wrong)
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

}  // namespace

absl::Status Fetch(Operation& operation, std::span<const PartRange> ranges,
                   Order order, const Reader& reader) {
  TuneMallocForTransfers();
  operation.connection().trays().Expect(TotalBytes(ranges));
  const Division division = Divide(operation, order);
  operation.SetProgress({.total_bytes = TotalBytes(ranges)});
  std::vector<PartRange> patched;
  std::vector<PartRange> whole;
  for (const PartRange& range : ranges) {
    const bool patch =
        reader.local_copy != nullptr && reader.local_copy->Has(range.part);
    (patch ? patched : whole).push_back(range);
  }
  if (!patched.empty()) {
    TK_ASSIGN_OR_RETURN(
        const std::vector<PartRange> wrong,
        FetchOnce(operation, patched, division, reader, reader.local_copy));
    whole.insert(whole.end(), wrong.begin(), wrong.end());
  }
  if (reader.patch_only) return absl::OkStatus();
  return FetchOnce(operation, whole, division, reader, nullptr).status();
}

}  // namespace tensorkeep::client
