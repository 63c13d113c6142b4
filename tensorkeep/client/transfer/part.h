// The files and blobs of an upload, and where their bytes come from.

#ifndef TENSORKEEP_CLIENT_TRANSFER_PART_H_
#define TENSORKEEP_CLIENT_TRANSFER_PART_H_

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/status/status.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/client/transfer/jobs.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep::client {

// A file's size and modification time, to detect that it has changed.
struct FileStamp {
  uint64_t bytes = 0;
  int64_t modified_ns = 0;

  static FileStamp Of(const struct stat& info);

  bool operator==(const FileStamp&) const = default;
};

struct LocalFile {
  std::string path;
  FileStamp stamp;
  uint64_t inode = 0;
};

// A file that has to be fetched. Nobody here sees all its bytes in order, so
// the server checks its hashes.
struct RemoteFile {
  // Fills `out` from an offset. Thread-safe.
  std::function<absl::Status(uint64_t offset, std::span<char> out)> fetch;
  std::string sha256;  // These two are in hex, or empty.
  std::string git_sha1;
};

struct Part {
  std::string name;                // A blob's name, or a file's path.
  const BlobSpec* spec = nullptr;  // Borrowed; null for a file.
  CutPlan cuts;

  std::optional<LocalFile> local;
  std::shared_ptr<const RemoteFile> remote;
  std::string_view data;  // Borrowed; the bytes, unless they are one of those.
  Device* device = &HostDevice();  // Where `data` is.
  const Box* tile = nullptr;  // Borrowed; null unless it is a part of its blob.

  bool is_file() const { return spec == nullptr; }
  uint64_t size() const { return cuts.size(); }
};

// What tells the parts of an upload apart: whether it is a file, its name, and
// the start of its tile, which is empty at the origin. It borrows the name.
using PartKey = std::tuple<bool, std::string_view, Shape>;
PartKey KeyOf(bool is_file, std::string_view name, Shape tile_start);
PartKey KeyOf(const Part& part);

// kInvalidName if two blobs, or two files, share a name. The server could take
// the second for a repeated declaration, and never say so.
absl::Status CheckDistinct(std::span<const Part> parts);

// kIoError if the part is a local file that has changed.
absl::Status CheckUnchanged(const Part& part);

// Splits `ranges` at their parts' chunk boundaries, and visits each piece.
void ForEachChunk(std::span<const Part> parts,
                  std::span<const PartRange> ranges,
                  absl::FunctionRef<void(const PartRange&)> visit);

// Reads the bytes of parts, with at most one file open. Not thread-safe.
class PartReader {
 public:
  // The range is within the part. kIoError if its file has changed.
  // `upcoming` bytes after the range will be read next, so that those of a
  // remote file can come in the same request.
  absl::Status Read(const Part& part, uint64_t offset, std::span<char> out,
                    uint64_t upcoming = 0);

 private:
  absl::Status ReadRemote(const RemoteFile& file, uint64_t offset,
                          std::span<char> out, uint64_t upcoming);

  File file_;
  // What was fetched last.
  const RemoteFile* fetched_file_ = nullptr;
  uint64_t fetched_offset_ = 0;
  std::string fetched_;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_PART_H_
