// The layer between SQLite and a catalog's files.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_VFS_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_VFS_H_

#include <memory>
#include <string>

#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {

// SQLite's default file layer, with two additions:
//
// - Each page gets a checksum as it is written, to the database or to its log.
//   A read of one that fails it, or is cut short, gives SQLITE_IOERR_DATA.
// - A write that finds no room spends the disk's ballast and tries again. No
//   transaction has to be run twice, and none takes more than it needs.
//
// Tables and indexes must be made while a file is new, by the connection that
// made it: only there may a page be all zeros.
//
// It serves one connection, which it must outlive. Not thread-safe.
class CatalogVfs {
 public:
  struct Options {
    std::shared_ptr<Disk> disk;  // Optional.
    // Whether a database that never had checksums is used without them.
    // Otherwise all its pages fail.
    bool allow_unchecked = false;
  };

  explicit CatalogVfs(Options options);
  CatalogVfs(const CatalogVfs&) = delete;
  CatalogVfs& operator=(const CatalogVfs&) = delete;
  ~CatalogVfs();

  // For sqlite3_open_v2.
  const char* name() const { return name_.c_str(); }

  // Whether the open database has checksums.
  bool checked() const;

  // Describes the last page that failed; empty if none has.
  const std::string& fault() const;

 private:
  struct Layer;

  const std::string name_;
  const std::unique_ptr<Layer> layer_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_VFS_H_
