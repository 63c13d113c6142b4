#include "tensorkeep/serializers/hdf5/object.h"

#include <algorithm>
#include <deque>
#include <utility>
#include "tensorkeep/base/error.h"

namespace tensorkeep::hdf5 {
namespace {

constexpr uint8_t kSharedFlag = 0x02;
constexpr uint64_t kHeaderChecksumBytes = 4;

// The flags of a header of version 2.
constexpr uint8_t kWidthOfSizeMask = 0x03;
constexpr uint8_t kOrderedFlag = 0x04;
constexpr uint8_t kThresholdsFlag = 0x10;
constexpr uint8_t kTimesFlag = 0x20;

// A header's first block of messages, and how each message is framed.
struct HeaderStart {
  FileRange block;
  bool old = true;
  uint64_t unused_bytes = 3;  // After the flags of a message.
};

absl::StatusOr<HeaderStart> ReadHeaderStart(File& file, uint64_t address) {
  constexpr uint64_t kOldPrefixBytes = 16;
  constexpr uint64_t kNewPrefixBytes = 6;
  TK_ASSIGN_OR_RETURN(const std::string prefix,
                      file.Read(address, kOldPrefixBytes));
  if (prefix.front() == 1) {
    return HeaderStart{
        {address + kOldPrefixBytes,
         Cursor(std::string_view(prefix).substr(8)).Fixed<uint32_t>()}};
  }
  if (!prefix.starts_with("OHDR\x02")) return Malformed("header");
  const auto flags = static_cast<uint8_t>(prefix[kNewPrefixBytes - 1]);
  address += kNewPrefixBytes + ((flags & kTimesFlag) != 0 ? 16 : 0) +
             ((flags & kThresholdsFlag) != 0 ? 4 : 0);
  TK_ASSIGN_OR_RETURN(const std::string size,
                      file.Read(address, 1U << (flags & kWidthOfSizeMask)));
  Cursor in(size);
  return HeaderStart{
      .block = {address + size.size(), ReadNumber(in, size.size())},
      .old = false,
      .unused_bytes = (flags & kOrderedFlag) != 0 ? 2U : 0U};
}

absl::StatusOr<FileRange> ReadContinuation(File& file, const Message& message,
                                           bool old) {
  constexpr std::string_view kMark = "OCHK";
  Cursor in(message.data);
  const FileRange block{in.Fixed<uint64_t>(), in.Fixed<uint64_t>()};
  if (!in.ok() || (!old && block.size < kMark.size() + kHeaderChecksumBytes))
    return Malformed("header");
  if (old) return block;
  TK_RETURN_IF_ERROR(
      file.ReadAfter(kMark, block.offset, kMark.size()).status());
  return FileRange{block.offset + kMark.size(),
                   block.size - kMark.size() - kHeaderChecksumBytes};
}

}  // namespace

const Message* Object::Find(Message::Type type) const {
  const auto found = std::ranges::find(messages, type, &Message::type);
  return found == messages.end() ? nullptr : &*found;
}

absl::StatusOr<Object> ReadObject(File& file, uint64_t address) {
  TK_ASSIGN_OR_RETURN(const HeaderStart start, ReadHeaderStart(file, address));
  const size_t type_bytes = start.old ? 2 : 1;
  Object object;
  for (std::deque<FileRange> blocks = {start.block}; !blocks.empty();
       blocks.pop_front()) {
    TK_ASSIGN_OR_RETURN(const std::string bytes,
                        file.Read(blocks.front().offset, blocks.front().size));
    // A gap at the end is too short for a message.
    for (Cursor in(bytes); in.left() >= type_bytes + 3 + start.unused_bytes;) {
      const uint64_t type = ReadNumber(in, type_bytes);
      const auto size = in.Fixed<uint16_t>();
      const bool shared = (in.Byte() & kSharedFlag) != 0;
      in.Skip(start.unused_bytes);
      Message message{static_cast<Message::Type>(type), shared,
                      blocks.front().offset + in.offset(), in.String(size)};
      if (!in.ok()) return Malformed("header");
      if (type == 0 || type > UINT8_MAX) continue;
      if (message.type == Message::Type::kContinuation) {
        TK_ASSIGN_OR_RETURN(blocks.emplace_back(),
                            ReadContinuation(file, message, start.old));
      } else {
        TK_RETURN_IF_ERROR(file.heap().Take(2 * sizeof(Message)));
        object.messages.push_back(std::move(message));
      }
    }
  }
  return object;
}

}  // namespace tensorkeep::hdf5
