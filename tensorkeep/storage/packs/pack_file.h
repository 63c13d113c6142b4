// The reads and writes of one pack on a local disk.
//
// Bulk bytes bypass the page cache where the file system allows it: copying
// them there costs as much as hashing them, and the server has its own cache.

#ifndef TENSORKEEP_STORAGE_PACKS_PACK_FILE_H_
#define TENSORKEEP_STORAGE_PACKS_PACK_FILE_H_

#include <memory>
#include <span>
#include <string_view>
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

// `file` is new. `folder`, which has it, must outlive the result.
absl::StatusOr<std::unique_ptr<PackWriter>> WriteToPackFile(const File& folder,
                                                            File file);

// As PackStore::ReadRanges.
absl::Status ReadPackFile(const File& file, std::string_view name,
                          std::span<const PackRange> ranges,
                          PackStore::RangeSink take);

// From errno. It is kDamagedData if the fault lies with this one file, and not
// with the process, as too many open files would.
absl::Status ReadError(std::string_view action, std::string_view path);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_PACK_FILE_H_
