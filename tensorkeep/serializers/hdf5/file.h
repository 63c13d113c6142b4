// Reading the structures of an HDF5 file, with a limit on the work. They point
// at one another, so a few bytes can describe a cycle or a tree of any size.
//
// The HDF5 library is not used: it trusts its input, and opens the files and
// plug-ins that the input names.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_FILE_H_
#define TENSORKEEP_SERIALIZERS_HDF5_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/heap.h"

namespace tensorkeep::hdf5 {

inline constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
inline constexpr uint64_t kNoAddress = UINT64_MAX;

// It borrows its arguments. Errors are as for Serializer::Decode. Not
// thread-safe.
class File {
 public:
  enum class Purpose : uint8_t { kDecode, kSurvey };

  File(Source& source, Heap& heap, Purpose purpose);

  // Checks the superblock, and returns the address of the root group.
  absl::StatusOr<uint64_t> FindRoot();

  absl::StatusOr<std::string> Read(uint64_t address, uint64_t size);

  // As Read, for a structure that begins with `signature`, which it leaves out.
  absl::StatusOr<std::string> ReadAfter(std::string_view signature,
                                        uint64_t address, uint64_t size);

  // A survey sees only parts of a file, and goes on past what it cannot read.
  absl::Status UnlessSurveying(absl::Status status) const {
    return purpose_ == Purpose::kSurvey && !exhausted_ ? absl::OkStatus()
                                                       : std::move(status);
  }

  uint64_t size() const { return source_.size(); }
  Heap& heap() { return heap_; }

 private:
  absl::Status Charge(uint64_t address, uint64_t size);

  Source& source_;
  Heap& heap_;
  const Purpose purpose_;
  uint64_t bytes_left_;
  uint64_t jumps_left_;
  uint64_t last_address_ = 0;
  bool exhausted_ = false;
};

// kDamagedFile, saying so of a structure.
absl::Status Malformed(std::string_view what);

// A little-endian number of up to eight bytes.
uint64_t ReadNumber(Cursor& in, size_t bytes);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_FILE_H_
