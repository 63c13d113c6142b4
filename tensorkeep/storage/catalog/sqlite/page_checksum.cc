#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"

#include <bit>
#include <cstring>

#include "tensorkeep/base/digest.h"

namespace tensorkeep {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kPageContentBytes = kSqlitePageBytes - kPageChecksumBytes;

// Where SQLite's header says how many bytes of each page are reserved.
constexpr size_t kReservedCountOffset = 20;

uint64_t PageChecksum(std::string_view page, uint64_t number) {
  return Checksum(page.substr(0, kPageContentBytes)) ^ number;
}

}  // namespace

void SetPageChecksum(SqlitePage& page, uint64_t number) {
  const uint64_t checksum = PageChecksum({page.data(), page.size()}, number);
  std::memcpy(&page[kPageContentBytes], &checksum, sizeof checksum);
}

bool PageMatchesChecksum(std::string_view page, uint64_t number) {
  uint64_t stored = 0;
  std::memcpy(&stored, &page[kPageContentBytes], sizeof stored);
  return stored == PageChecksum(page, number);
}

bool LacksPageChecksums(SqlitePage first) {
  const std::string_view bytes(first.data(), first.size());
  if (!bytes.starts_with("SQLite format 3") ||
      first[kReservedCountOffset] != 0) {
    return false;
  }
  first[kReservedCountOffset] = kPageChecksumBytes;
  return !PageMatchesChecksum(bytes, 1);
}

}  // namespace tensorkeep
