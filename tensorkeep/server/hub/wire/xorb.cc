#include "tensorkeep/server/hub/wire/xorb.h"

#include <lz4frame.h>

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/vectorized.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kChunkHeaderBytes = 8;
constexpr size_t kMaxXetChunkBytes = 128 * kKiB;
// Older clients end a xorb with a table that starts so.
constexpr std::string_view kFooterMark = "XETBLOB";

enum Scheme : uint8_t { kPlain, kLz4, kGroupedLz4 };

struct ChunkHeader {
  uint32_t stored_size = 0;
  uint8_t scheme = kPlain;
  uint32_t plain_size = 0;
};

absl::Status BadChunk(size_t chunk, std::string_view problem) {
  return Error(Reason::kInvalidRequest, "chunk {} of a xorb {}", chunk,
               problem);
}

absl::StatusOr<ChunkHeader> ParseChunkHeader(std::string_view bytes,
                                             size_t chunk) {
  const auto byte = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at]);
  };
  const auto size = [&](size_t at) {
    return byte(at) | byte(at + 1) << 8 | byte(at + 2) << 16;
  };
  if (chunk >= kMaxXorbChunks) {
    return Error(Reason::kLimitExceeded, "a xorb has at most {} chunks",
                 kMaxXorbChunks);
  }
  if (bytes.size() < kChunkHeaderBytes) return BadChunk(chunk, "is cut short");
  const ChunkHeader header{size(1), static_cast<uint8_t>(byte(4)), size(5)};
  if (byte(0) != 0 || header.scheme > kGroupedLz4)
    return BadChunk(chunk, "has an unknown version or compression");
  if (header.plain_size == 0 || header.plain_size > kMaxXetChunkBytes ||
      header.stored_size == 0 || header.stored_size > 2 * kMaxXetChunkBytes ||
      (header.scheme == kPlain && header.stored_size != header.plain_size)) {
    return BadChunk(chunk, "has an impossible size");
  }
  return header;
}

// Whether `frame` is one LZ4 frame that fills `out` exactly.
bool ExpandLz4(std::string_view frame, std::span<char> out) {
  LZ4F_dctx* context = nullptr;
  LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)>
      owner(context, LZ4F_freeDecompressionContext);
  size_t read = frame.size();
  size_t written = out.size();
  return context != nullptr &&
         LZ4F_decompress(context, out.data(), &written, frame.data(), &read,
                         nullptr) == 0 &&
         read == frame.size() && written == out.size();
}

// The bytes were sorted into four groups by their index modulo 4. The first
// groups have one more if the size is no multiple of 4.
std::string Ungroup(std::string_view grouped) {
  const size_t rows = grouped.size() / 4;
  const size_t extra = grouped.size() % 4;
  const auto group = [&](size_t index) {
    return grouped.data() + index * rows + std::min(index, extra);
  };
  std::string plain(grouped.size(), '\0');
  RunVectorized([rows, out = plain.data(), a = group(0), b = group(1),
                 c = group(2), d = group(3)] {
    for (size_t row = 0; row < rows; ++row) {
      out[4 * row] = a[row];
      out[4 * row + 1] = b[row];
      out[4 * row + 2] = c[row];
      out[4 * row + 3] = d[row];
    }
  });
  for (size_t index = 0; index < extra; ++index)
    plain[4 * rows + index] = group(index)[rows];
  return plain;
}

}  // namespace

absl::Status XorbScanner::Add(std::string_view bytes) {
  while (!in_footer_) {
    const size_t skipped = std::min(to_skip_, bytes.size());
    to_skip_ -= skipped;
    const std::string_view more =
        bytes.substr(skipped, kChunkHeaderBytes - header_.size());
    bytes.remove_prefix(skipped + more.size());
    header_ += more;
    if (header_.size() < kChunkHeaderBytes) break;
    in_footer_ = header_.starts_with(kFooterMark);
    if (in_footer_) break;
    TK_ASSIGN_OR_RETURN(
        const ChunkHeader header,
        ParseChunkHeader(header_, index_.size() / kChunkHeaderBytes));
    to_skip_ = header.stored_size;
    index_ += std::exchange(header_, {});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> XorbScanner::Finish() {
  if (index_.empty() || to_skip_ > 0 || (!header_.empty() && !in_footer_))
    return Error(Reason::kInvalidRequest, "the xorb is empty, or cut short");
  return std::move(index_);
}

absl::StatusOr<std::unique_ptr<XorbReader>> XorbReader::Open(
    std::unique_ptr<Source> xorb, std::string_view index) {
  std::vector<Chunk> chunks(1);
  for (size_t at = 0; at < index.size(); at += kChunkHeaderBytes) {
    TK_ASSIGN_OR_RETURN(const ChunkHeader header,
                        ParseChunkHeader(index.substr(at), chunks.size() - 1));
    chunks.back().scheme = header.scheme;
    const Chunk last = chunks.back();
    chunks.push_back({static_cast<uint32_t>(last.offset + kChunkHeaderBytes +
                                            header.stored_size),
                      last.plain_offset + header.plain_size});
  }
  if (chunks.back().offset > xorb->size())
    return Error(Reason::kInvalidRequest, "a xorb is shorter than its index");
  return std::unique_ptr<XorbReader>(
      new XorbReader(std::move(xorb), std::move(chunks)));
}

absl::StatusOr<Bytes> XorbReader::ReadAt(uint64_t offset) {
  const size_t chunk =
      std::ranges::upper_bound(chunks_, offset, {}, &Chunk::plain_offset) -
      chunks_.begin() - 1;
  if (last_.empty() || chunk != last_chunk_) {
    TK_ASSIGN_OR_RETURN(last_, Decode(chunk));
    last_chunk_ = chunk;
  }
  return last_.Sub(offset - chunks_[chunk].plain_offset, last_.size());
}

absl::StatusOr<FileRange> XorbReader::RangeOf(uint32_t first,
                                              uint32_t end) const {
  if (first >= end || end >= chunks_.size()) {
    return Error(Reason::kInvalidRequest,
                 "a shard names chunks {} to {} of a xorb that has {}", first,
                 end, chunks_.size() - 1);
  }
  return FileRange{chunks_[first].plain_offset,
                   chunks_[end].plain_offset - chunks_[first].plain_offset};
}

absl::StatusOr<Bytes> XorbReader::Decode(size_t chunk) {
  const Chunk& at = chunks_[chunk];
  const Chunk& next = chunks_[chunk + 1];
  const uint64_t start = at.offset + kChunkHeaderBytes;
  const size_t size = next.offset - start;
  TK_ASSIGN_OR_RETURN(Bytes stored, xorb_->ReadAt(start));
  if (stored.size() < size) {
    TK_ASSIGN_OR_RETURN(std::string joined, xorb_->ReadString(start, size));
    stored = Bytes(std::move(joined));
  }
  stored = stored.Sub(0, size);
  if (at.scheme == kPlain) return stored;
  std::string plain(next.plain_offset - at.plain_offset, '\0');
  if (!ExpandLz4(stored.view(), plain)) return BadChunk(chunk, "is damaged");
  return Bytes(at.scheme == kGroupedLz4 ? Ungroup(plain) : std::move(plain));
}

}  // namespace tensorkeep::hub
