#include "tensorkeep/rpc/tray.h"

#include <fcntl.h>
#include "tensorkeep/base/file.h"

namespace tensorkeep {

std::string BootId() {
  std::string id(36, '\0');
  const absl::StatusOr<File> file =
      File::Open("/proc/sys/kernel/random/boot_id", O_RDONLY);
  id.resize(file.ok() ? file->ReadAt(0, id).value_or(0) : 0);
  return id;
}

}  // namespace tensorkeep
