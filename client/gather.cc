#include "tensorkeep/client/gather.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "tensorkeep/tensor/error.h"

namespace tensorkeep::client {

void Gather(Fragments data, char* out) {
  for (const std::string_view fragment : data) {
    out += fragment.copy(out, fragment.size());
  }
}

absl::Status GatherToFile(Fragments data, const File& file, uint64_t offset) {
  std::vector<iovec> vectors;
  for (const std::string_view fragment : data) {
    vectors.push_back({const_cast<char*>(fragment.data()), fragment.size()});
  }
  const auto start = static_cast<off_t>(offset);
  size_t written = std::max<ssize_t>(
      0, pwritev(file.fd(), vectors.data(),
                 std::min<int>(vectors.size(), IOV_MAX), start));
  // Only a hint: the disk works during the transfer, instead of after it.
  sync_file_range(file.fd(), start, static_cast<off_t>(written),
                  SYNC_FILE_RANGE_WRITE);

  // Usually nothing is left. Otherwise this finishes, or meets the error again.
  for (const std::string_view fragment : data) {
    const size_t done = std::min(written, fragment.size());
    TK_RETURN_IF_ERROR(file.WriteAt(offset + done, fragment.substr(done)));
    written -= done;
    offset += fragment.size();
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep::client
