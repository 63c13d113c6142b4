#include "tensorkeep/storage/chunks/pack_index.h"

#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kPackMagic = "TKPACK01";
constexpr uint64_t kFooterBytes = 2 * sizeof(uint64_t) + kPackMagic.size();

}  // namespace

void PackIndexWriter::Add(const IndexEntry& entry) {
  entries_.Text(entry.space);
  entries_.Hash(entry.ref.hash);
  entries_.Uint(entry.ref.size);
  entries_.Fixed(entry.ref.checksum);
  entries_.Uint(entry.codec);
  entries_.Uint(entry.range.offset);
  entries_.Uint(entry.range.size);
}

std::string PackIndexWriter::Finish() {
  RecordWriter tail = std::exchange(entries_, {});
  const uint64_t index_size = tail.bytes().size();
  const uint64_t checksum = Checksum(tail.bytes());
  tail.Fixed(index_size);
  tail.Fixed(checksum);
  tail.Raw(kPackMagic);
  return std::move(tail).Take();
}

absl::StatusOr<std::vector<IndexEntry>> ReadPackIndex(PackStore& packs,
                                                      const std::string& name,
                                                      uint64_t size) {
  const auto damaged = [&] {
    return Error(Reason::kDamagedData, "pack {} has no sound index", name);
  };
  if (size <= kFooterBytes) return damaged();
  const uint64_t end = size - kFooterBytes;
  TK_ASSIGN_OR_RETURN(const Bytes footer_bytes,
                      packs.Read(name, end, kFooterBytes));
  RecordReader footer(footer_bytes.view());
  const uint64_t index_size = footer.Fixed();
  const uint64_t checksum = footer.Fixed();
  if (footer.rest() != kPackMagic || index_size == 0 || index_size > end)
    return damaged();
  TK_ASSIGN_OR_RETURN(const Bytes index,
                      packs.Read(name, end - index_size, index_size));
  if (Checksum(index.view()) != checksum) return damaged();

  std::vector<IndexEntry> entries;
  for (RecordReader in(index.view()); !in.done();) {
    IndexEntry entry{std::string(in.Text()),
                     {in.Hash(), static_cast<uint32_t>(in.Uint()), in.Fixed()},
                     static_cast<int64_t>(in.Uint()),
                     {in.Uint(), in.Uint()}};
    if (!in.ok() || entry.range.size == 0 ||
        entry.range.size > kMaxChunkBytes || entry.range.offset > end)
      return damaged();
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace tensorkeep
