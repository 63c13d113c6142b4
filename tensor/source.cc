#include "tensorkeep/tensor/source.h"

#include "tensorkeep/tensor/error.h"

namespace tensorkeep {
namespace {

absl::Status CheckRange(uint64_t offset, uint64_t count, uint64_t size) {
  if (offset <= size && count <= size - offset) return absl::OkStatus();
  return Error(Reason::kDamagedFile,
               "truncated: {} bytes are needed at offset {}, but it ends at {}",
               count, offset, size);
}

}  // namespace

absl::Status Source::ReadInto(uint64_t offset, std::span<char> out) {
  TK_RETURN_IF_ERROR(CheckRange(offset, out.size(), size()));
  while (!out.empty()) {
    TK_ASSIGN_OR_RETURN(const Bytes bytes, ReadAt(offset));
    const size_t count = bytes.view().copy(out.data(), out.size());
    out = out.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Source::ReadString(uint64_t offset,
                                               uint64_t count) {
  TK_RETURN_IF_ERROR(CheckRange(offset, count, size()));
  std::string bytes(count, '\0');
  TK_RETURN_IF_ERROR(ReadInto(offset, bytes));
  return bytes;
}

}  // namespace tensorkeep
