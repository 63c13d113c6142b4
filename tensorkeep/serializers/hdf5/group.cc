#include "tensorkeep/serializers/hdf5/group.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/hdf5/fractal_heap.h"

namespace tensorkeep::hdf5 {
namespace {

absl::Status AddLink(File& file, std::string_view name, uint64_t address,
                     std::vector<Link>& links) {
  name = name.substr(0, kMaxBlobNameBytes + 1);
  links.push_back({std::string(name), address});
  return file.heap().Take(2 * sizeof(Link) + name.size());
}

// The older form: a B-tree whose leaves are lists of symbols, which have their
// names in a heap.
class SymbolTable {
 public:
  SymbolTable(File& file, std::vector<Link>& links)
      : file_(file), links_(links) {}

  absl::Status Read(const Message& message) {
    Cursor in(message.data);
    nodes_.push(in.Fixed<uint64_t>());
    const auto heap = in.Fixed<uint64_t>();
    if (!in.ok()) return Malformed("table of symbols");
    TK_RETURN_IF_ERROR(file_.UnlessSurveying(ReadNames(heap)));
    while (!nodes_.empty()) {
      const uint64_t address = nodes_.top();
      nodes_.pop();
      TK_RETURN_IF_ERROR(file_.UnlessSurveying(ReadNode(address)));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadNames(uint64_t address) {
    TK_ASSIGN_OR_RETURN(const std::string header,
                        file_.ReadAfter("HEAP", address, 32));
    Cursor in(header);
    in.Skip(4);
    const auto size = in.Fixed<uint64_t>();
    in.Skip(sizeof(uint64_t));
    TK_ASSIGN_OR_RETURN(names_, file_.Read(in.Fixed<uint64_t>(), size));
    return absl::OkStatus();
  }

  absl::Status ReadNode(uint64_t address) {
    constexpr uint64_t kPrefixBytes = 8;
    TK_ASSIGN_OR_RETURN(const std::string prefix,
                        file_.Read(address, kPrefixBytes));
    const uint64_t count =
        Cursor(std::string_view(prefix).substr(6)).Fixed<uint16_t>();
    if (prefix.starts_with("SNOD"))
      return ReadSymbols(address + kPrefixBytes, count);
    if (!prefix.starts_with("TREE")) return Malformed("table of symbols");
    // After the addresses of its two siblings, each child has a key before it.
    TK_ASSIGN_OR_RETURN(const std::string children,
                        file_.Read(address + kPrefixBytes + 16, 16 * count));
    for (Cursor in(children); in.left() > 0;) {
      in.Skip(sizeof(uint64_t));
      nodes_.push(in.Fixed<uint64_t>());
    }
    return absl::OkStatus();
  }

  absl::Status ReadSymbols(uint64_t address, uint64_t count) {
    constexpr uint64_t kSymbolBytes = 40;
    constexpr uint32_t kSoftLink = 2;
    TK_ASSIGN_OR_RETURN(const std::string symbols,
                        file_.Read(address, count * kSymbolBytes));
    for (Cursor in(symbols); in.left() > 0; in.Skip(20)) {
      const auto name_offset = in.Fixed<uint64_t>();
      const auto target = in.Fixed<uint64_t>();
      if (in.Fixed<uint32_t>() == kSoftLink) continue;
      if (name_offset >= names_.size())
        TK_RETURN_IF_ERROR(
            file_.UnlessSurveying(Malformed("table of symbols")));
      const std::string_view rest = std::string_view(names_).substr(
          std::min<uint64_t>(name_offset, names_.size()),
          kMaxBlobNameBytes + 1);
      TK_RETURN_IF_ERROR(
          AddLink(file_, rest.substr(0, rest.find('\0')), target, links_));
    }
    return absl::OkStatus();
  }

  File& file_;
  std::vector<Link>& links_;
  std::string names_;
  // Those that are yet to be read, which is fastest in the order of the file.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> nodes_;
};

// The newer form has one such message for each link.
absl::Status ParseLink(File& file, std::string_view message,
                       std::vector<Link>& links) {
  enum Flag : uint8_t {
    kWidthOfSize = 0x03,
    kHasOrder = 0x04,
    kHasType = 0x08,
    kHasEncoding = 0x10
  };
  enum Type : uint8_t { kHard, kSoft };
  Cursor in(message);
  const uint8_t version = in.Byte();
  const uint8_t flags = in.Byte();
  const uint8_t type = (flags & kHasType) != 0 ? in.Byte() : uint8_t{kHard};
  in.Skip(((flags & kHasOrder) != 0 ? 8 : 0) +
          ((flags & kHasEncoding) != 0 ? 1 : 0));
  const std::string name =
      in.String(ReadNumber(in, 1U << (flags & kWidthOfSize)));
  const uint64_t address = type == kHard ? in.Fixed<uint64_t>() : kNoAddress;
  if (!in.ok() || version != 1) return Malformed("link");
  return type == kSoft ? absl::OkStatus() : AddLink(file, name, address, links);
}

// A group with many links keeps their messages outside its header.
absl::Status ReadOuterLinks(File& file, const Message& info,
                            std::vector<Link>& links) {
  Cursor in(info.data);
  in.Skip(1);
  if ((in.Byte() & 1) != 0)
    in.Skip(sizeof(uint64_t));  // How many were ever made.
  const auto heap = in.Fixed<uint64_t>();
  const auto index = in.Fixed<uint64_t>();
  if (!in.ok()) return Malformed("group");
  if (heap == kNoAddress) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const std::vector<FileRange> places,
                      LocateLinks(file, heap, index));
  for (const auto& [address, size] : places) {
    const absl::StatusOr<std::string> message = file.Read(address, size);
    TK_RETURN_IF_ERROR(file.UnlessSurveying(
        message.ok() ? ParseLink(file, *message, links) : message.status()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Link>> ReadLinks(File& file, const Object& object) {
  std::vector<Link> links;
  for (const Message& message : object.messages) {
    if (message.type == Message::Type::kSymbolTable) {
      TK_RETURN_IF_ERROR(SymbolTable(file, links).Read(message));
    } else if (message.type == Message::Type::kLink) {
      TK_RETURN_IF_ERROR(ParseLink(file, message.data, links));
    } else if (message.type == Message::Type::kLinkInfo) {
      TK_RETURN_IF_ERROR(ReadOuterLinks(file, message, links));
    }
  }
  return links;
}

}  // namespace tensorkeep::hdf5
