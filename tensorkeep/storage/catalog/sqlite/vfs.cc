#include "tensorkeep/storage/catalog/sqlite/vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "fmt/format.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/sqlite/log_checksums.h"
#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"

namespace tensorkeep {
namespace {

constexpr int kDatabaseHeaderBytes = 100;

// What the files of one connection share.
struct VfsState {
  CatalogVfs::Options options;
  bool checked = true;
  std::string fault;
};

// One file's methods, which lie behind the default layer's own record of it.
struct LayeredFile : sqlite3_io_methods {
  static const LayeredFile& Of(sqlite3_file* file) {
    return static_cast<const LayeredFile&>(*file->pMethods);
  }

  int Damaged(std::string fault) const {
    state->fault = std::move(fault);
    return SQLITE_IOERR_DATA;
  }

  const sqlite3_io_methods* plain;
  VfsState* state;
  std::shared_ptr<LogChecksums> log;  // If it is the log.
  bool is_new = false;  // A database that was empty when it was opened.
};

template <auto Method, typename... Args>
int CallWithBallast(sqlite3_file* file, Args... args) {
  const LayeredFile& layered = LayeredFile::Of(file);
  Disk* const disk = layered.state->options.disk.get();
  for (int failures = 1;; ++failures) {
    errno = 0;
    const int code = (layered.plain->*Method)(file, args...);
    const int error = errno;
    const bool no_room =
        code == SQLITE_FULL ||
        ((code & 0xff) == SQLITE_IOERR && (error == ENOSPC || error == EDQUOT));
    if (no_room && disk != nullptr && disk->SpendBallast(failures)) continue;
    errno = error;  // SQLite reports it later.
    return code;
  }
}

int WriteBytes(sqlite3_file* file, const void* bytes, int size,
               sqlite3_int64 offset) {
  return CallWithBallast<&sqlite3_io_methods::xWrite>(file, bytes, size,
                                                      offset);
}

int ReadWholePage(sqlite3_file* file, char* page, int64_t number) {
  const LayeredFile& layered = LayeredFile::Of(file);
  const int code = layered.plain->xRead(file, page, kSqlitePageBytes,
                                        (number - 1) * kSqlitePageBytes);
  // To make room for a table's root, SQLite moves a page away and then reads
  // its place, which it may never have written. A short read gives zeros.
  if (layered.is_new && std::all_of(page, page + kSqlitePageBytes,
                                    [](char byte) { return byte == 0; })) {
    return code;
  }
  if (code == SQLITE_IOERR_SHORT_READ) {
    return layered.Damaged(fmt::format("page {} is cut off", number));
  }
  if (code == SQLITE_OK &&
      !PageMatchesChecksum({page, kSqlitePageBytes}, number)) {
    return layered.Damaged(fmt::format("page {} fails its checksum", number));
  }
  return code;
}

int ReadDatabase(sqlite3_file* file, void* buffer, int size,
                 sqlite3_int64 offset) {
  // SQLite peeks at the header with no lock, so perhaps in mid-write. It relies
  // only on what it then finds in the whole page.
  if (offset + size <= kDatabaseHeaderBytes) {
    return LayeredFile::Of(file).plain->xRead(file, buffer, size, offset);
  }
  char* out = static_cast<char*>(buffer);
  if (size == kSqlitePageBytes && offset % kSqlitePageBytes == 0) {
    return ReadWholePage(file, out, offset / kSqlitePageBytes + 1);
  }
  // Newer versions of SQLite read the pages of a long value in part.
  SqlitePage page;
  for (const int64_t end = offset + size; offset < end;) {
    const int code =
        ReadWholePage(file, page.data(), offset / kSqlitePageBytes + 1);
    if (code != SQLITE_OK) return code;
    const int64_t start = offset % kSqlitePageBytes;
    const auto count =
        std::min<int64_t>(end - offset, kSqlitePageBytes - start);
    out = std::copy_n(page.data() + start, count, out);
    offset += count;
  }
  return SQLITE_OK;
}

int WriteDatabase(sqlite3_file* file, const void* bytes, int size,
                  sqlite3_int64 offset) {
  if (size != kSqlitePageBytes || offset % kSqlitePageBytes != 0) {
    return SQLITE_IOERR_WRITE;
  }
  SqlitePage page;
  std::memcpy(page.data(), bytes, page.size());
  SetPageChecksum(page, offset / kSqlitePageBytes + 1);
  return WriteBytes(file, page.data(), size, offset);
}

int ReadLog(sqlite3_file* file, void* buffer, int size, sqlite3_int64 offset) {
  const LayeredFile& layered = LayeredFile::Of(file);
  const int code = layered.plain->xRead(file, buffer, size, offset);
  if (code == SQLITE_IOERR_SHORT_READ && size >= kSqlitePageBytes) {
    return layered.Damaged("its log is cut off");
  }
  const std::string_view bytes(static_cast<const char*>(buffer), size);
  if (code == SQLITE_OK && !layered.log->Match(offset, bytes)) {
    return layered.Damaged("a page of its log fails its checksum");
  }
  return code;
}

int WriteLog(sqlite3_file* file, const void* buffer, int size,
             sqlite3_int64 offset) {
  LogChecksums& log = *LayeredFile::Of(file).log;
  const int code = WriteBytes(file, buffer, size, offset);
  if (code == SQLITE_OK) {
    log.Wrote(offset, std::string_view(static_cast<const char*>(buffer), size));
  } else {
    log.Forget(offset, size);
  }
  return code;
}

int CloseLayered(sqlite3_file* file) {
  const LayeredFile& layered = LayeredFile::Of(file);
  const sqlite3_io_methods* const plain = layered.plain;
  file->pMethods = plain;
  std::destroy_at(&layered);
  return plain->xClose(file);
}

}  // namespace

struct CatalogVfs::Layer : sqlite3_vfs {
  static int Open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file,
                  int flags, int* out_flags) {
    auto& layer = static_cast<Layer&>(*vfs);
    const int code =
        layer.plain->xOpen(layer.plain, path, file, flags, out_flags);
    if (code != SQLITE_OK) return code;
    const bool is_database = (flags & SQLITE_OPEN_MAIN_DB) != 0;
    sqlite3_int64 size = 0;
    if (is_database) {
      // SQLite closes a file that has methods, even if opening it fails.
      if (const int seen = layer.Examine(file, size); seen != SQLITE_OK) {
        return seen;
      }
    }
    void* place = reinterpret_cast<char*>(file) + layer.methods_offset();
    auto* layered = new (place)
        LayeredFile{*file->pMethods, file->pMethods, &layer.state, nullptr};
    // Later versions of the methods would let SQLite map pages, unchecked.
    layered->iVersion = std::min(layered->iVersion, 2);
    layered->xClose = CloseLayered;
    layered->xWrite = WriteBytes;
    if (layered->xShmMap != nullptr) {
      layered->xShmMap = CallWithBallast<&sqlite3_io_methods::xShmMap>;
    }
    if (layer.state.checked && is_database) {
      layered->is_new = size == 0 && (flags & SQLITE_OPEN_CREATE) != 0;
      layered->xRead = ReadDatabase;
      layered->xWrite = WriteDatabase;
    } else if (layer.state.checked && (flags & SQLITE_OPEN_WAL) != 0) {
      layered->log = LogChecksums::Of(path);
      layered->xRead = ReadLog;
      layered->xWrite = WriteLog;
    }
    file->pMethods = layered;
    return SQLITE_OK;
  }

  // Finds a database's size, and whether it has checksums.
  int Examine(sqlite3_file* file, sqlite3_int64& size) {
    int code = file->pMethods->xFileSize(file, &size);
    if (code != SQLITE_OK || !state.options.allow_unchecked) return code;
    SqlitePage first{};
    code = file->pMethods->xRead(file, first.data(), kSqlitePageBytes, 0);
    state.checked = !LacksPageChecksums(first);
    return code == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : code;
  }

  size_t methods_offset() const {
    return RoundUp(plain->szOsFile, alignof(LayeredFile));
  }

  sqlite3_vfs* plain;
  VfsState state;
};

CatalogVfs::CatalogVfs(Options options)
    : name_(fmt::format("tensorkeep-{}", fmt::ptr(this))),
      layer_(std::make_unique<Layer>()) {
  sqlite3_vfs* plain = sqlite3_vfs_find(nullptr);
  *layer_ = {*plain, plain, {.options = std::move(options)}};
  layer_->zName = name();
  layer_->xOpen = Layer::Open;
  layer_->szOsFile =
      static_cast<int>(layer_->methods_offset() + sizeof(LayeredFile));
  sqlite3_vfs_register(layer_.get(), /*makeDflt=*/0);
}

CatalogVfs::~CatalogVfs() { sqlite3_vfs_unregister(layer_.get()); }

bool CatalogVfs::checked() const { return layer_->state.checked; }

const std::string& CatalogVfs::fault() const { return layer_->state.fault; }

}  // namespace tensorkeep
