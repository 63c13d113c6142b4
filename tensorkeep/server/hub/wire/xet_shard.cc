#include "tensorkeep/server/hub/wire/xet_shard.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/base/record.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kRecordBytes = 48;
constexpr std::string_view kShardMark = "HFRepoMetaData";
constexpr uint64_t kShardVersion = 2;
constexpr uint32_t kHasProofs = 1U << 31;
constexpr uint32_t kHasSha256 = 1U << 30;
constexpr size_t kMaxOpenXorbs = 4;

// Xet writes a hash as four little-endian numbers.
Digest ReadXetHash(RecordReader& in) {
  std::string bytes;
  for (int word = 0; word < 4; ++word) {
    const std::string_view reversed = in.Raw(sizeof(uint64_t));
    bytes.append(reversed.rbegin(), reversed.rend());
  }
  return Digest::FromBytes(bytes).value_or(Digest());
}

// Two little-endian numbers of 32 bits.
std::pair<uint32_t, uint32_t> ReadPair(RecordReader& in) {
  const uint64_t both = in.Fixed();
  return {static_cast<uint32_t>(both), static_cast<uint32_t>(both >> 32)};
}

struct Term {
  static Term At(std::string_view terms, size_t index) {
    RecordReader in(terms.substr(index * kRecordBytes));
    Term term{.xorb = ReadXetHash(in), .size = ReadPair(in).second};
    std::tie(term.first_chunk, term.end_chunk) = ReadPair(in);
    return term;
  }

  Digest xorb;
  uint32_t size = 0;
  uint32_t first_chunk = 0;
  uint32_t end_chunk = 0;
};

class XetFileSource final : public Source {
 public:
  XetFileSource(std::string terms, std::vector<uint64_t> ends, OpenXorb open)
      : terms_(std::move(terms)),
        open_(std::move(open)),
        chain_(std::move(ends), std::bind_front(&XetFileSource::Open, this)) {}

  uint64_t size() const override { return chain_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return chain_.ReadAt(offset);
  }

 private:
  absl::StatusOr<ChainSource::Link> Open(size_t index) {
    const Term term = Term::At(terms_, index);
    if (xorbs_.Find(term.xorb) == nullptr) {
      TK_ASSIGN_OR_RETURN(std::shared_ptr<XorbReader> opened,
                          open_(ToHex(term.xorb.bytes())));
      xorbs_.Put(term.xorb, std::move(opened), 1);
      xorbs_.Trim(kMaxOpenXorbs);
    }
    const std::shared_ptr<XorbReader> xorb = *xorbs_.Find(term.xorb);
    TK_ASSIGN_OR_RETURN(const FileRange range,
                        xorb->RangeOf(term.first_chunk, term.end_chunk));
    if (range.size != term.size) {
      return Error(
          Reason::kInvalidRequest,
          "a shard says that some chunks have {} bytes, but they have {}",
          term.size, range.size);
    }
    linked_ = xorb;
    return ChainSource::Link{
        std::make_unique<RangeSource>(*xorb, range.offset, range.size)};
  }

  const std::string terms_;
  const OpenXorb open_;
  Lru<Digest, std::shared_ptr<XorbReader>> xorbs_;
  std::shared_ptr<XorbReader> linked_;  // The one that `chain_` reads from.
  ChainSource chain_;
};

}  // namespace

absl::StatusOr<std::vector<XetFile>> ParseXetShard(std::string_view shard) {
  RecordReader in(shard);
  if (!in.Raw(Digest::kBytes).starts_with(kShardMark) ||
      in.Fixed() != kShardVersion) {
    return Error(Reason::kInvalidRequest, "this is not a shard of version {}",
                 kShardVersion);
  }
  in.Fixed();  // The size of a footer, which says nothing of the files.
  const std::string end_of_files(Digest::kBytes, '\xff');
  std::vector<XetFile> files;
  while (in.ok() && in.Raw(Digest::kBytes) != end_of_files) {
    const auto [flags, count] = ReadPair(in);
    in.Fixed();
    const std::string_view terms = in.Raw(count * kRecordBytes);
    if ((flags & kHasProofs) != 0) in.Raw(count * kRecordBytes);
    if ((flags & kHasSha256) == 0) continue;
    files.push_back({ReadXetHash(in), terms});
    in.Raw(kRecordBytes - Digest::kBytes);
  }
  if (!in.ok()) return Error(Reason::kInvalidRequest, "the shard is cut short");
  return files;
}

absl::StatusOr<std::unique_ptr<Source>> OpenXetFile(std::string terms,
                                                    OpenXorb open) {
  std::vector<uint64_t> ends(terms.size() / kRecordBytes);
  uint64_t size = 0;
  for (size_t i = 0; i < ends.size(); ++i)
    ends[i] = size += Term::At(terms, i).size;
  if (size > kMaxPartBytes) {
    return Error(Reason::kLimitExceeded, "a file has at most {}",
                 FormatBytes(kMaxPartBytes));
  }
  return std::make_unique<XetFileSource>(std::move(terms), std::move(ends),
                                         std::move(open));
}

}  // namespace tensorkeep::hub
