// The source is only ever opened read-only, and only through SQLite. A second
// connection that could checkpoint would risk the WAL-reset bug, and closing a
// descriptor of our own would drop the locks of all connections.

#include "tensorkeep/storage/catalog/sqlite/copy.h"

#include <fcntl.h>
#include <unistd.h>

#include <optional>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/catalog/sqlite/connection.h"

namespace tensorkeep {
namespace {

absl::StatusOr<std::unique_ptr<SqliteConnection>> OpenStoppable(
    const std::string& path, const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(
      auto db, SqliteConnection::Open(path, SqliteConnection::Access::kRead));
  db->StopOn(cancel_check);
  return db;
}

}  // namespace

absl::StatusOr<uint64_t> SizeOfCatalogCopy(const std::string& source) {
  TK_ASSIGN_OR_RETURN(
      const auto db,
      SqliteConnection::Open(source, SqliteConnection::Access::kRead));
  const std::optional<int64_t> size = db->Int(
      "SELECT (page_count - freelist_count) * page_size FROM "
      "pragma_page_count, pragma_freelist_count, pragma_page_size");
  TK_RETURN_IF_ERROR(db->TakeError());
  return size.value_or(0);
}

absl::Status CopyCatalog(const std::string& source, const std::string& target,
                         const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const auto db, OpenStoppable(source, cancel_check));
  db->Script("PRAGMA synchronous = OFF");
  db->WriteFreePagesToo();
  // Unlike a copy page by page, this leaves out what was deleted.
  db->Run("VACUUM INTO ?1", {SqliteFileName(target)});
  absl::Status copied = db->TakeError();
  if (ReasonOf(copied) == Reason::kIoError) {
    // SQLite does not say why it cannot make a file, so try to make another.
    const std::string probe = target + ".probe";
    TK_RETURN_IF_ERROR(File::Open(probe, O_WRONLY | O_CREAT).status());
    unlink(probe.c_str());
  }
  if (!copied.ok()) return copied;
  return CheckCatalogPages(target, cancel_check);
}

absl::Status CheckCatalogPages(const std::string& path,
                               const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const auto db, OpenStoppable(path, cancel_check));
  return db->CheckPages();
}

}  // namespace tensorkeep
