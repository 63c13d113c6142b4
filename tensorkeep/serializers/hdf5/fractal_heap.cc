#include "tensorkeep/serializers/hdf5/fractal_heap.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <utility>
#include "tensorkeep/base/error.h"

namespace tensorkeep::hdf5 {
namespace {

// The signature, version and type of a node of the index.
constexpr uint64_t kNodePrefixBytes = 6;
constexpr uint64_t kNodeOverheadBytes =
    kNodePrefixBytes + 4;  // With its checksum.
constexpr uint64_t kNameHashBytes = 4;
constexpr uint64_t kMaxIndexDepth = 8;

uint64_t BytesToCount(uint64_t most) {
  return (std::bit_width(most | 1) + 7) / 8;
}

// Its blocks lie in rows of equal width, and double in size from the third row
// on. A block above a certain size is such a table in turn.
class FractalHeap {
 public:
  explicit FractalHeap(File& file) : file_(file) {}

  absl::Status Open(uint64_t address) {
    TK_ASSIGN_OR_RETURN(const std::string header,
                        file_.ReadAfter("FRHP", address, 142));
    Cursor in(header);
    in.Skip(3);  // Its version, and the size of an id.
    if (in.Fixed<uint16_t>() != 0)
      return Error(Reason::kUnsupportedContent, "its links are compressed");
    in.Skip(5 + 12 * sizeof(uint64_t));  // Flags and statistics.
    width_ = in.Fixed<uint16_t>();
    first_block_bytes_ = in.Fixed<uint64_t>();
    max_block_bytes_ = in.Fixed<uint64_t>();
    offset_bytes_ = (in.Fixed<uint16_t>() + 7U) / 8;
    in.Skip(2);
    root_ = in.Fixed<uint64_t>();
    root_is_table_ = in.Fixed<uint16_t>() != 0;
    const bool sane = width_ > 0 && first_block_bytes_ > 0 &&
                      first_block_bytes_ <= max_block_bytes_ &&
                      max_block_bytes_ <= UINT32_MAX && offset_bytes_ <= 6;
    return sane ? absl::OkStatus() : Malformed("heap of links");
  }

  // The range that an id stands for, counted from the start of the heap.
  absl::StatusOr<FileRange> Parse(std::string_view id) const {
    Cursor in(id);
    if (in.Byte() != 0)
      return Error(Reason::kUnsupportedContent,
                   "one of its links is too large");
    const uint64_t offset = ReadNumber(in, offset_bytes_);
    return FileRange{offset, ReadNumber(in, in.left())};
  }

  absl::StatusOr<uint64_t> AddressOf(uint64_t offset) {
    uint64_t block = root_;
    for (bool is_table = root_is_table_; is_table;) {
      uint64_t entry = 0;
      uint64_t block_bytes = first_block_bytes_;
      for (; offset >= width_ * block_bytes; entry += width_) {
        offset -= width_ * block_bytes;
        if (entry > 0) block_bytes *= 2;
      }
      TK_ASSIGN_OR_RETURN(block,
                          ReadEntry(block, entry + offset / block_bytes));
      offset %= block_bytes;
      is_table = block_bytes > max_block_bytes_;
    }
    return block + offset;
  }

 private:
  absl::StatusOr<uint64_t> ReadEntry(uint64_t table, uint64_t entry) {
    const uint64_t address =
        table + 13 + offset_bytes_ + entry * sizeof(uint64_t);
    if (const auto known = entries_.find(address); known != entries_.end())
      return known->second;
    TK_ASSIGN_OR_RETURN(const std::string bytes,
                        file_.Read(address, sizeof(uint64_t)));
    return entries_[address] = Cursor(bytes).Fixed<uint64_t>();
  }

  File& file_;
  uint64_t width_ = 0;
  uint64_t first_block_bytes_ = 0;
  uint64_t max_block_bytes_ = 0;
  uint64_t offset_bytes_ = 0;
  uint64_t root_ = 0;
  bool root_is_table_ = false;
  std::map<uint64_t, uint64_t> entries_;  // Those that were read, by address.
};

// Every node has records, each a hash of a name and an id in the heap. A node
// that is no leaf then has pointers, whose fields are as wide as they need be.
class LinkIndex {
 public:
  LinkIndex(File& file, const FractalHeap& heap) : file_(file), heap_(heap) {}

  absl::StatusOr<std::vector<FileRange>> ReadAll(uint64_t address) && {
    TK_ASSIGN_OR_RETURN(const std::string header,
                        file_.ReadAfter("BTHD", address, 26));
    Cursor in(header);
    in.Skip(2);
    const uint64_t node_bytes = in.Fixed<uint32_t>();
    record_bytes_ = in.Fixed<uint16_t>();
    const auto depth = in.Fixed<uint16_t>();
    in.Skip(2);
    const auto root = in.Fixed<uint64_t>();
    const auto count = in.Fixed<uint16_t>();
    if (record_bytes_ <= kNameHashBytes || depth > kMaxIndexDepth ||
        node_bytes < 64)
      return Malformed("index of links");

    uint64_t most_below = (node_bytes - kNodeOverheadBytes) / record_bytes_;
    count_bytes_ = BytesToCount(most_below);
    pointer_bytes_ = {0};
    for (size_t level = 1; level <= depth; ++level) {
      const uint64_t pointer = sizeof(uint64_t) + count_bytes_ +
                               (level > 1 ? BytesToCount(most_below) : 0);
      const uint64_t most = (node_bytes - kNodeOverheadBytes - pointer) /
                            (record_bytes_ + pointer);
      most_below = (most + 1) * most_below + most;
      pointer_bytes_.push_back(pointer);
    }
    if (root != kNoAddress) TK_RETURN_IF_ERROR(ReadNode(root, count, depth));
    return std::move(found_);
  }

 private:
  absl::Status ReadNode(uint64_t address, uint64_t count, size_t level) {
    const uint64_t pointer_bytes = pointer_bytes_[level];
    TK_ASSIGN_OR_RETURN(
        const std::string node,
        file_.ReadAfter(level == 0 ? "BTLF" : "BTIN", address,
                        kNodePrefixBytes + count * record_bytes_ +
                            (count + 1) * pointer_bytes));
    Cursor in(node);
    in.Skip(2);
    for (uint64_t i = 0; i < count; ++i) {
      in.Skip(kNameHashBytes);
      TK_ASSIGN_OR_RETURN(
          found_.emplace_back(),
          heap_.Parse(in.String(record_bytes_ - kNameHashBytes)));
    }
    while (in.left() > 0) {
      const auto child = in.Fixed<uint64_t>();
      const uint64_t child_count = ReadNumber(in, count_bytes_);
      in.Skip(pointer_bytes - sizeof(uint64_t) - count_bytes_);
      TK_RETURN_IF_ERROR(
          file_.UnlessSurveying(ReadNode(child, child_count, level - 1)));
    }
    return absl::OkStatus();
  }

  File& file_;
  const FractalHeap& heap_;
  uint64_t record_bytes_ = 0;
  uint64_t count_bytes_ = 0;
  std::vector<uint64_t> pointer_bytes_;  // For each level, from the leaves up.
  std::vector<FileRange> found_;
};

}  // namespace

absl::StatusOr<std::vector<FileRange>> LocateLinks(File& file,
                                                   uint64_t heap_address,
                                                   uint64_t index_address) {
  FractalHeap heap(file);
  TK_RETURN_IF_ERROR(heap.Open(heap_address));
  TK_ASSIGN_OR_RETURN(std::vector<FileRange> links,
                      LinkIndex(file, heap).ReadAll(index_address));
  for (FileRange& link : links) {
    TK_ASSIGN_OR_RETURN(link.offset, heap.AddressOf(link.offset));
  }
  std::ranges::sort(links, {}, &FileRange::offset);
  return links;
}

}  // namespace tensorkeep::hdf5
