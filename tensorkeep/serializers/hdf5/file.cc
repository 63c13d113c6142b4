#include "tensorkeep/serializers/hdf5/file.h"

#include <algorithm>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep::hdf5 {
namespace {

constexpr uint64_t kMinChargedBytes = 64;

// A sound file has each structure read about once.
uint64_t BytesAllowedFor(uint64_t size) { return 256 * kKiB + 8 * size; }

// A jump may cost the read of a whole chunk, however little is wanted of it.
uint64_t JumpsAllowedFor(uint64_t size) { return 8192 + size / (16 * kKiB); }

}  // namespace

File::File(Source& source, Heap& heap, Purpose purpose)
    : source_(source),
      heap_(heap),
      purpose_(purpose),
      bytes_left_(BytesAllowedFor(source.size())),
      jumps_left_(JumpsAllowedFor(source.size())) {}

absl::StatusOr<uint64_t> File::FindRoot() {
  Cursor in(source_);
  if (in.String(kSignature.size()) != kSignature)
    in.Fail(Error(Reason::kDamagedFile, "it does not start as HDF5 does"));
  const uint8_t version = in.Byte();
  const bool old = version < 2;
  if (old) in.Skip(4);  // More versions.
  const uint8_t address_bytes = in.Byte();
  const uint8_t length_bytes = in.Byte();
  in.Skip(old ? 9 + 4 * version : 1);  // Flags, and the widths of trees.
  const auto base = in.Fixed<uint64_t>();
  in.Skip(sizeof(uint64_t));
  const auto end = in.Fixed<uint64_t>();
  const uint64_t driver = old ? in.Fixed<uint64_t>() : kNoAddress;
  if (old) in.Skip(sizeof(uint64_t));  // The root's name.
  const auto root = in.Fixed<uint64_t>();
  TK_RETURN_IF_ERROR(in.status());
  if (version > 3)
    return Error(Reason::kUnsupportedContent,
                 "HDF5's superblock {} is not known", version);
  if (address_bytes != 8 || length_bytes != 8)
    return Error(Reason::kUnsupportedContent,
                 "its addresses do not have 64 bits");
  if (base != 0 || driver != kNoAddress)
    return Error(Reason::kUnsupportedContent,
                 "it is only a part of an HDF5 file");
  if (end > size())
    return Error(Reason::kDamagedFile, "truncated: it has {} of its {} bytes",
                 size(), end);
  return root;
}

absl::StatusOr<std::string> File::Read(uint64_t address, uint64_t size) {
  const bool within = address <= this->size() && size <= this->size() - address;
  absl::Status charged = Charge(address, within ? size : 0);
  exhausted_ = exhausted_ || !charged.ok();
  TK_RETURN_IF_ERROR(charged);
  if (!within)
    return Error(Reason::kDamagedFile,
                 "it points to {} bytes at offset {}, past its end", size,
                 address);
  return source_.ReadString(address, size);
}

absl::StatusOr<std::string> File::ReadAfter(std::string_view signature,
                                            uint64_t address, uint64_t size) {
  TK_ASSIGN_OR_RETURN(std::string bytes, Read(address, size));
  if (bytes.starts_with(signature))
    return std::move(bytes.erase(0, signature.size()));
  return Error(Reason::kDamagedFile, "it has no {} at offset {}", signature,
               address);
}

absl::Status File::Charge(uint64_t address, uint64_t size) {
  size = std::max(size, kMinChargedBytes);
  if (size > bytes_left_)
    return Error(Reason::kDamagedFile,
                 "it contains itself, or repeats its parts as a bomb does");
  bytes_left_ -= size;
  const bool jumps = std::exchange(last_address_, address) / kMaxChunkBytes !=
                     address / kMaxChunkBytes;
  if (jumps && jumps_left_ == 0)
    return Error(Reason::kUnsupportedContent,
                 "its structures are too scattered to read");
  jumps_left_ -= jumps ? 1 : 0;
  // What is made of the bytes takes a few times as much.
  return heap_.Take(4 * size);
}

absl::Status Malformed(std::string_view what) {
  return Error(Reason::kDamagedFile, "its {} is malformed", what);
}

uint64_t ReadNumber(Cursor& in, size_t bytes) {
  uint64_t number = 0;
  in.Into(AsWritableChars(std::span(&number, 1))
              .first(std::min(bytes, sizeof number)));
  return number;
}

}  // namespace tensorkeep::hdf5
