// The checksum that ends each page of a SQLite catalog.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_PAGE_CHECKSUM_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_PAGE_CHECKSUM_H_

#include <array>
#include <cstdint>
#include <string_view>

namespace tensorkeep {

inline constexpr int kSqlitePageBytes = 4096;

// SQLite is told to reserve these at the end of each page.
inline constexpr int kPageChecksumBytes = 8;

using SqlitePage = std::array<char, kSqlitePageBytes>;

// Pages are numbered from 1. The checksum depends on the number, so that a page
// in the wrong place fails.
void SetPageChecksum(SqlitePage& page, uint64_t number);
bool PageMatchesChecksum(std::string_view page, uint64_t number);

// Whether a file that starts with this page is a database that never had
// checksums. Damage to the byte that says so does not make it true.
bool LacksPageChecksums(SqlitePage first);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_PAGE_CHECKSUM_H_
