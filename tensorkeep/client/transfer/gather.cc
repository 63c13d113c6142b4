#include "tensorkeep/client/transfer/gather.h"

#include <fcntl.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstdint>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep::client {
namespace {

#ifdef __SSE2__
// A piece this large is most likely one of many, bound for a buffer that no
// cache could hold.
constexpr size_t kBulkBytes = 512 * kKiB;

// An ordinary store first reads the line that it is about to overwrite.
void GatherPastCache(Fragments data, char* out) {
  constexpr size_t kLineBytes = 64;
  for (std::string_view rest : data) {
    const size_t head =
        rest.copy(out, -reinterpret_cast<uintptr_t>(out) % kLineBytes);
    out += head;
    for (rest.remove_prefix(head); rest.size() >= kLineBytes;
         rest.remove_prefix(kLineBytes), out += kLineBytes) {
      const auto* from = reinterpret_cast<const __m128i*>(rest.data());
      auto* to = reinterpret_cast<__m128i*>(out);
#pragma GCC unroll 4
      for (size_t i = 0; i < kLineBytes / sizeof(__m128i); ++i) {
        _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
      }
    }
    out += rest.copy(out, rest.size());
  }
  _mm_sfence();
}
#endif

}  // namespace

void Gather(Fragments data, char* out) {
#ifdef __SSE2__
  size_t size = 0;
  for (const std::string_view fragment : data) size += fragment.size();
  if (size >= kBulkBytes) return GatherPastCache(data, out);
#endif
  for (const std::string_view fragment : data) {
    out += fragment.copy(out, fragment.size());
  }
}

absl::Status GatherToFile(Fragments data, const File& file, uint64_t offset) {
  TK_RETURN_IF_ERROR(file.WriteAt(offset, data));
  off_t size = 0;
  for (const std::string_view fragment : data) size += std::ssize(fragment);
  // Only a hint: the disk works during the transfer, instead of after it.
  sync_file_range(file.fd(), static_cast<off_t>(offset), size,
                  SYNC_FILE_RANGE_WRITE);
  return absl::OkStatus();
}

}  // namespace tensorkeep::client
