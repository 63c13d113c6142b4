// Copying and checking a SQLite catalog while it is in use.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_COPY_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_COPY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tensorkeep/base/cancel_check.h"

namespace tensorkeep {

// About the size of the copy that CopyCatalog would make.
absl::StatusOr<uint64_t> SizeOfCatalogCopy(const std::string& source);

// Writes the catalog, as of one moment, to the new file `target`, unsynced.
// It has page checksums too. Writers do not wait for it. kDamagedData.
// After an error, a part of the file may remain.
absl::Status CopyCatalog(const std::string& source, const std::string& target,
                         const CancelCheck& cancel_check);

// As Catalog::CheckPages, on a connection of its own, which has nothing cached.
absl::Status CheckCatalogPages(const std::string& path,
                               const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_COPY_H_
