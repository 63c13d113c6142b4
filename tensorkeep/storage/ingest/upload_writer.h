// One stream of bytes into an upload.

#ifndef TENSORKEEP_STORAGE_INGEST_UPLOAD_WRITER_H_
#define TENSORKEEP_STORAGE_INGEST_UPLOAD_WRITER_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/ingest/write_pipeline.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {

// Where a file's chunks begin, judging by its first bytes.
struct HeadPlan {
  uint64_t head_bytes_needed = 0;  // If not 0, there are no cuts yet.
  CutPlan cuts;
};

// Supplied by whoever knows the formats. An error fails the write.
using Planner = std::function<absl::StatusOr<HeadPlan>(const v1::FileSpec&,
                                                       std::string_view head)>;

// Reserves memory for as long as the result lives; null if too little is free.
using TryToReserve = std::function<std::shared_ptr<void>(uint64_t bytes)>;

// Cuts the incoming bytes into the chunks that the version will have, whatever
// the sizes of the messages. If a stream starts or stops in the middle of a
// chunk, the commit joins the halves. A writer buffers a few MiB, and reserves
// memory for a long header; if none is free, the commit cuts that file instead.
// Not thread-safe; an upload can have any number of writers.
class UploadWriter {
 public:
  // kUploadNotFound or kUploadClosed.
  static absl::StatusOr<std::unique_ptr<UploadWriter>> Open(
      Store& store, const std::string& upload_id, Planner planner,
      TryToReserve reserve);

  UploadWriter(Store& store, UploadRow upload, Planner planner,
               TryToReserve reserve)
      : store_(store),
        upload_(std::move(upload)),
        planner_(std::move(planner)),
        reserve_(std::move(reserve)),
        pipeline_(store, upload_) {}

  // Takes the piece's bytes as `data`, and checks its checksum, if it has one.
  // A failure to store them, or to find a chunk that it cites, may be reported
  // by a later Write, or by Finish.
  absl::Status Write(const v1::Piece& piece,
                     std::span<const std::string_view> data) {
    return Take(piece, data, nullptr);
  }
  // The same, for bytes that nobody can change any more. It keeps them if they
  // are a whole chunk, and so saves a copy.
  absl::Status WriteOwned(const v1::Piece& piece, const Bytes& data) {
    const std::string_view view = data.view();
    return Take(piece, {&view, 1}, &data);
  }

  // A cited chunk is read back first, since its sender may then delete its own
  // copy. A writer that cites the store's own versions has no such copy.
  void TrustCitedChunks() { trusts_cited_ = true; }

  // Works out a file's cuts without writing to it, and saves them for all
  // streams. If `head` is too short, it returns the cuts that a stream has
  // saved.
  absl::StatusOr<HeadPlan> Plan(const std::string& path, std::string_view head);

  // How the file was declared.
  absl::StatusOr<v1::FileSpec> Declared(const std::string& path);

  // Saves for all streams the cuts that were found some other way.
  absl::Status Adopt(const std::string& path, CutPlan cuts);

  // Makes all that was written durable, even after a Write was refused.
  absl::Status Finish();

 private:
  absl::Status Take(const v1::Piece& piece,
                    std::span<const std::string_view> data, const Bytes* owned);
  absl::Status Select(const v1::Piece& piece);
  absl::Status SelectFile(const std::string& path);
  absl::StatusOr<Part> FindPart(const std::string& key, const v1::Piece& piece);
  absl::Status Cite(const v1::Piece& piece);
  absl::Status ResolveCitations();
  absl::StatusOr<HeadPlan> PlanSelected(std::string_view head);
  void PlanEarly();
  absl::Status SavePlan();
  absl::Status Gather(std::span<const std::string_view> data, uint64_t size);
  bool Reserve(uint64_t bytes);
  void ReserveForCuts();
  absl::Status Append(std::string_view bytes);
  absl::Status ReleaseHead();
  absl::Status EndChunk();
  absl::Status AddChunk(Bytes chunk, bool whole);
  absl::Status EndRun();
  absl::Status Flush();

  Store& store_;
  const UploadRow upload_;
  const Planner planner_;
  const TryToReserve reserve_;
  std::shared_ptr<void>
      reservation_;  // For a long head, or a long list of cuts.

  // The part being written, and where its next byte belongs.
  std::string key_;
  Part part_;
  uint64_t offset_ = 0;
  // By key: parts that were declared just after one that was asked for.
  absl::flat_hash_map<std::string, Part> next_parts_;

  // A file's first bytes wait here until they show where its cuts fall.
  std::string head_;
  uint64_t head_bytes_needed_ = 0;

  Buffer chunk_;
  size_t filled_ = 0;
  std::optional<uint64_t> chunk_checksum_;

  // Chunks that were cited by their hash, and are not held yet.
  struct Citation {
    Digest hash;
    int64_t part = 0;
    uint64_t part_size = 0;
    std::string part_label;
    uint64_t offset = 0;
  };
  std::vector<Citation> citations_;
  ChunkReader cited_{store_};
  bool trusts_cited_ = false;

  absl::Time flushed_ = absl::Now();

  WritePipeline pipeline_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_UPLOAD_WRITER_H_
