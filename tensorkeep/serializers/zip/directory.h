// The list of a zip archive's members, and where their bytes lie.

#ifndef TENSORKEEP_SERIALIZERS_ZIP_DIRECTORY_H_
#define TENSORKEEP_SERIALIZERS_ZIP_DIRECTORY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/heap.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::zip {

struct Entry {
  std::string name;   // Any bytes. Several entries may share one.
  FileRange data;     // As it lies in the archive.
  uint64_t size = 0;  // Once inflated.
  uint32_t crc = 0;
  bool deflated = false;
};

// The members other than folders, in the order of their bytes, which lie within
// the archive and do not overlap. Their memory is taken from `heap`.
//
// kDamagedFile for a broken archive, or one that would inflate past
// MaxExpandedBytes; kUnsupportedContent for encryption, another method of
// compression, an archive in several files, or several archives in one.
absl::StatusOr<std::vector<Entry>> ReadDirectory(Source& archive, Heap& heap);

// As ReadDirectory, but it reads the headers of no others than those wanted.
absl::StatusOr<std::vector<Entry>> FindMembers(
    Source& archive, Heap& heap,
    absl::FunctionRef<bool(std::string_view name)> wanted);

// Where the archive starts that ends `file`, with no comment, by what its last
// record says. kDamagedFile if there is none.
absl::StatusOr<uint64_t> FindStartOfLast(Source& file);

// One round of a survey, in which the archive's directory is asked for, and
// then its members' headers. `tensor_in` says where a member that is not
// deflated has its tensor. It may read the member's first 256 bytes.
void SurveyMembers(
    Survey& survey, Excerpts& archive, Heap& heap,
    absl::FunctionRef<std::optional<FileRange>(const Entry&)> tensor_in);

// The most that a file of this size may inflate to. It is not a plain ratio,
// since a tensor of zeros compresses as well as a zip bomb does.
uint64_t MaxExpandedBytes(uint64_t file_size);

// The first member of an archive, as far as a probe shows it.
struct FirstEntry {
  std::string_view name;
  std::string_view extra;
};

// nullopt unless `probe` starts as a member does. The result points into it.
std::optional<FirstEntry> PeekFirstEntry(std::string_view probe);

}  // namespace tensorkeep::zip

#endif  // TENSORKEEP_SERIALIZERS_ZIP_DIRECTORY_H_
