// The hashes by which other tools know a whole file. The store itself names
// only chunks.

#ifndef TENSORKEEP_BASE_FILE_HASHES_H_
#define TENSORKEEP_BASE_FILE_HASHES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

// The Hub lists a file of this size or more by its SHA-256, as Git LFS does.
inline constexpr uint64_t kMinLfsFileBytes = kMiB;

struct FileHashes {
  Digest sha256;
  std::string git_sha1;  // As GitSha1 gives it. May be empty.
};

// Hashes a file that comes in order. Not thread-safe.
class FileHasher {
 public:
  // SHA-1 doubles the work, so it is computed only `with_git`.
  FileHasher(uint64_t size, bool with_git);
  ~FileHasher();

  void Add(std::string_view bytes);
  FileHashes Finish();

 private:
  class Hash;

  std::unique_ptr<Hash> sha256_;
  std::unique_ptr<Hash> sha1_;
};

// What `git hash-object` prints for a file of these bytes: 40 hex digits.
std::string GitSha1(std::string_view bytes);

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_FILE_HASHES_H_
