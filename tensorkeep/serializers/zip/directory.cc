#include "tensorkeep/serializers/zip/directory.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/zip/records.h"

namespace tensorkeep::zip {
namespace {

constexpr size_t kMaxCommentBytes = 0xffff;
constexpr size_t kLocalLengthsOffset = 26;
constexpr uint16_t kEncryptedFlag = 1;

// Deflate's best case: two bits that repeat 258 bytes.
constexpr uint64_t kMaxDeflateRatio = 1032;

constexpr uint64_t kFreeExpansionBytes = 2 * kGiB;
constexpr uint64_t kExpansionRatio = 100;

struct Directory {
  uint64_t count = 0;
  FileRange range;
};

void ExpectRecord(Cursor& in, std::string_view signature,
                  std::string_view what) {
  const uint64_t offset = in.offset();
  if (in.String(signature.size()) == signature) return;
  in.Fail(Error(Reason::kDamagedFile, "there is no zip {} at offset {}", what,
                offset));
}

// Both end records have the same fields, in two widths.
template <typename Disk, typename Count, typename Offset>
absl::StatusOr<Directory> ReadEndFields(Cursor& in) {
  const auto disk = in.Fixed<Disk>();
  in.Skip(sizeof(Disk) + sizeof(Count));
  Directory directory{.count = in.Fixed<Count>()};
  directory.range.size = in.Fixed<Offset>();
  directory.range.offset = in.Fixed<Offset>();
  TK_RETURN_IF_ERROR(in.status());
  if (disk == 0) return directory;
  return Error(Reason::kUnsupportedContent,
               "it is one part of a split zip archive");
}

// Refuses a file that is several archives in a row. Offsets count from an
// archive's own start, so if the end record lies at `actual`, later than
// `stated`, they would point into an earlier archive.
absl::Status CheckAlone(Source& file, uint64_t stated, uint64_t actual,
                        bool ends_file) {
  if (stated >= actual) return absl::OkStatus();
  const uint64_t start = actual - stated;
  TK_ASSIGN_OR_RETURN(const std::string signature,
                      file.ReadString(start, kLocalHeader.size()));
  if (signature != kLocalHeader) return absl::OkStatus();
  if (!ends_file) {
    return Error(Reason::kDamagedFile,
                 "truncated: its last zip directory is that of an archive "
                 "within it, at offset {}",
                 start);
  }
  return Error(
      Reason::kUnsupportedContent,
      "it is several files in a row: the last zip archive starts at offset {}",
      start);
}

absl::StatusOr<std::string> ReadTail(Source& file, uint64_t bytes) {
  bytes = std::min(bytes, file.size());
  return file.ReadString(file.size() - bytes, bytes);
}

absl::StatusOr<Directory> ReadEnd(Source& archive) {
  // Few archives have a comment, and a longer tail reaches into their data.
  TK_ASSIGN_OR_RETURN(std::string tail,
                      ReadTail(archive, kLocator64Bytes + kEndBytes));
  if (tail.rfind(kEnd) != kLocator64Bytes) {
    TK_ASSIGN_OR_RETURN(tail, ReadTail(archive, kLocator64Bytes + kEndBytes +
                                                    kMaxCommentBytes));
  }
  const uint64_t tail_offset = archive.size() - tail.size();
  const size_t end = tail.size() < kEndBytes
                         ? std::string::npos
                         : tail.rfind(kEnd, tail.size() - kEndBytes);
  if (end == std::string::npos) {
    return Error(
        Reason::kDamagedFile,
        "truncated, or not a zip archive: it does not end in a directory");
  }
  const bool ends_file = end + kEndBytes == tail.size();
  if (end < kLocator64Bytes || !std::string_view(tail)
                                    .substr(end - kLocator64Bytes)
                                    .starts_with(kLocator64)) {
    Cursor in(archive, {tail_offset + end, kEndBytes});
    in.Skip(kEnd.size());
    TK_ASSIGN_OR_RETURN(const Directory directory,
                        (ReadEndFields<uint16_t, uint16_t, uint32_t>(in)));
    TK_RETURN_IF_ERROR(CheckAlone(archive, directory.range.end(),
                                  tail_offset + end, ends_file));
    return directory;
  }
  const uint64_t locator_offset = tail_offset + end - kLocator64Bytes;
  Cursor locator(archive, {locator_offset, kLocator64Bytes});
  locator.Skip(8);  // The signature and a disk.
  const auto offset = locator.Fixed<uint64_t>();
  TK_RETURN_IF_ERROR(locator.status());
  if (locator_offset >= kEnd64Bytes) {
    TK_RETURN_IF_ERROR(
        CheckAlone(archive, offset, locator_offset - kEnd64Bytes, ends_file));
  }
  Cursor in(archive, {offset, kEnd64Bytes});
  ExpectRecord(in, kEnd64, "end record");
  in.Skip(12);  // Its size, and two versions.
  return ReadEndFields<uint32_t, uint64_t, uint64_t>(in);
}

// Reads `size` bytes of extra fields, for the numbers that outgrew 32 bits.
void ReadExtraFields(Cursor& in, uint16_t size, Entry& entry) {
  const uint64_t end = in.offset() + size;
  while (in.ok() && end - in.offset() >= 4) {
    const auto id = in.Fixed<uint16_t>();
    uint64_t left = in.Fixed<uint16_t>();
    left = std::min(left, end - in.offset());
    for (uint64_t* field :
         {&entry.size, &entry.data.size, &entry.data.offset}) {
      if (id != kExtra64 || *field != kSee64 || left < 8) continue;
      *field = in.Fixed<uint64_t>();
      left -= 8;
    }
    in.Skip(left);
  }
  in.Skip(end - in.offset());
}

absl::Status CheckMethod(const Entry& entry, uint16_t flags, uint16_t method) {
  if ((flags & kEncryptedFlag) != 0) {
    return Error(Reason::kUnsupportedContent, "it is encrypted");
  }
  if (method != kStored && method != kDeflated) {
    return Error(Reason::kUnsupportedContent,
                 "it is compressed by zip's method {}, and not by deflate",
                 method);
  }
  if (entry.deflated ? entry.size / kMaxDeflateRatio > entry.data.size
                     : entry.size != entry.data.size) {
    return Error(Reason::kDamagedFile,
                 "its {} bytes cannot hold the {} that it claims",
                 entry.data.size, entry.size);
  }
  return absl::OkStatus();
}

// The entry's data.offset is that of its local header, until Locate corrects
// it.
absl::StatusOr<Entry> ReadCentralHeader(Cursor& in) {
  ExpectRecord(in, kCentralHeader, "directory entry");
  in.Skip(4);  // Two versions.
  const auto flags = in.Fixed<uint16_t>();
  const auto method = in.Fixed<uint16_t>();
  in.Skip(4);  // The time and date.
  Entry entry{.crc = in.Fixed<uint32_t>(), .deflated = method == kDeflated};
  entry.data.size = in.Fixed<uint32_t>();
  entry.size = in.Fixed<uint32_t>();
  const auto name_bytes = in.Fixed<uint16_t>();
  const auto extra_bytes = in.Fixed<uint16_t>();
  const auto comment_bytes = in.Fixed<uint16_t>();
  in.Skip(8);  // A disk, and attributes.
  entry.data.offset = in.Fixed<uint32_t>();
  entry.name = in.String(name_bytes);
  ReadExtraFields(in, extra_bytes, entry);
  in.Skip(comment_bytes);
  TK_RETURN_IF_ERROR(in.status());
  TK_RETURN_IF_ERROR(
      About("member", entry.name, CheckMethod(entry, flags, method)));
  return entry;
}

// Skips the entry's local header and its data, and records where the data lies.
// The local header's sizes and checksum are ignored: a writer that cannot seek
// puts them after the data.
absl::Status Locate(Cursor& in, Entry& entry) {
  if (entry.data.offset < in.offset()) {
    return Error(Reason::kDamagedFile, "it overlaps another, as in a zip bomb");
  }
  in.Skip(entry.data.offset - in.offset());
  ExpectRecord(in, kLocalHeader, "member");
  in.Skip(kLocalLengthsOffset - kLocalHeader.size());
  const auto name_bytes = in.Fixed<uint16_t>();
  const auto extra_bytes = in.Fixed<uint16_t>();
  if (const std::string name = in.String(name_bytes); name != entry.name) {
    in.Fail(
        Error(Reason::kDamagedFile, "its own header calls it {}", Quote(name)));
  }
  in.Skip(extra_bytes);
  entry.data = in.Skip(entry.data.size);
  return in.status();
}

absl::Status CheckExpansion(std::span<const Entry> entries,
                            uint64_t file_size) {
  uint64_t total = 0;
  for (const Entry& entry : entries) total += entry.size;
  if (total <= MaxExpandedBytes(file_size)) return absl::OkStatus();
  return Error(Reason::kDamagedFile,
               "it would inflate to {}, as a zip bomb does; the limit for an "
               "archive of {} is {}",
               FormatBytes(total), FormatBytes(file_size),
               FormatBytes(MaxExpandedBytes(file_size)));
}

// In the order of their bytes, and not yet located.
absl::StatusOr<std::vector<Entry>> ReadCentralHeaders(
    Source& archive, const Directory& directory, Heap& heap) {
  Cursor in(archive, directory.range);
  TK_RETURN_IF_ERROR(in.status());
  // Some writers let a count above 65,535 wrap, so the size decides.
  const uint64_t most = directory.range.size / kCentralHeaderBytes;
  TK_RETURN_IF_ERROR(
      heap.Take(2 * most * sizeof(Entry) + directory.range.size));
  std::vector<Entry> entries;
  while (in.left() > 0) {
    TK_ASSIGN_OR_RETURN(entries.emplace_back(), ReadCentralHeader(in));
  }
  if (entries.size() < directory.count) {
    return Error(Reason::kDamagedFile, "its directory lists {} of {} members",
                 entries.size(), directory.count);
  }

  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return entry.data.offset; });
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<Entry>> ReadDirectory(Source& archive, Heap& heap) {
  return FindMembers(archive, heap, [](std::string_view) { return true; });
}

absl::StatusOr<uint64_t> FindStartOfLast(Source& file) {
  const uint64_t size = file.size();
  TK_ASSIGN_OR_RETURN(const std::string tail,
                      ReadTail(file, kLocator64Bytes + kEndBytes));
  const auto none = [] {
    return Error(Reason::kDamagedFile, "it does not end in a zip directory");
  };
  if (tail.size() < kLocator64Bytes + kEndBytes ||
      !std::string_view(tail).substr(kLocator64Bytes).starts_with(kEnd))
    return none();
  Cursor in(tail);
  uint64_t length = 0;
  if (tail.starts_with(kLocator64)) {
    in.Skip(8);  // The signature and a disk.
    length = std::min(in.Fixed<uint64_t>(), size) + kEnd64Bytes + tail.size();
  } else {
    in.Skip(kLocator64Bytes + kEnd.size());
    TK_ASSIGN_OR_RETURN(const Directory directory,
                        (ReadEndFields<uint16_t, uint16_t, uint32_t>(in)));
    length = directory.range.end() + kEndBytes;
  }
  if (length > size) return none();
  return size - length;
}

absl::StatusOr<std::vector<Entry>> FindMembers(
    Source& archive, Heap& heap,
    absl::FunctionRef<bool(std::string_view name)> wanted) {
  TK_ASSIGN_OR_RETURN(const Directory directory, ReadEnd(archive));
  TK_ASSIGN_OR_RETURN(std::vector<Entry> entries,
                      ReadCentralHeaders(archive, directory, heap));
  std::erase_if(entries,
                [&](const Entry& entry) { return !wanted(entry.name); });
  Cursor members(archive, {0, directory.range.offset});
  for (Entry& entry : entries) {
    TK_RETURN_IF_ERROR(About("member", entry.name, Locate(members, entry)));
  }
  TK_RETURN_IF_ERROR(CheckExpansion(entries, archive.size()));
  std::erase_if(entries, [](const Entry& entry) {
    return entry.name.ends_with('/') && entry.size == 0;
  });
  return entries;
}

void SurveyMembers(
    Survey& survey, Excerpts& archive, Heap& heap,
    absl::FunctionRef<std::optional<FileRange>(const Entry&)> tensor_in) {
  // Beside its name: the usual extra fields, and the start of its data.
  constexpr uint64_t kMemberHeadBytes = kLocalHeaderBytes + 128 + 256;
  enum Round : uint8_t { kFindEnd, kFindDirectory, kFindHeaders, kCut };
  const uint64_t round =
      survey.bookmark.empty() ? uint64_t{kFindEnd} : survey.bookmark.front();
  survey.bookmark = {round + 1};
  const uint64_t size = archive.size();
  const uint64_t tail =
      size - std::min<uint64_t>(size, kEnd64Bytes + kLocator64Bytes +
                                          kEndBytes + kMaxCommentBytes);
  if (round == kFindEnd) {
    survey.Want({tail, size}, size);
    return;
  }
  const absl::StatusOr<Directory> directory = ReadEnd(archive);
  if (!directory.ok() ||
      (round < kCut &&
       !survey.Want({std::min(tail, directory->range.offset), size}, size)))
    return;
  if (round == kFindDirectory && directory->range.offset < tail) return;

  if (round < kCut) survey.bookmark = {kCut};
  for (Entry& entry : ReadCentralHeaders(archive, *directory, heap)
                          .value_or(std::vector<Entry>())) {
    if (entry.deflated) continue;
    if (round < kCut) {
      survey.Want({entry.data.offset, kMemberHeadBytes + entry.name.size()},
                  size);
    } else if (Cursor in(archive); Locate(in, entry).ok()) {
      if (const std::optional<FileRange> tensor = tensor_in(entry))
        survey.CutAround(*tensor);
    }
  }
}

uint64_t MaxExpandedBytes(uint64_t file_size) {
  return kFreeExpansionBytes + kExpansionRatio * file_size;
}

std::optional<FirstEntry> PeekFirstEntry(std::string_view probe) {
  if (!probe.starts_with(kLocalHeader)) return std::nullopt;
  if (probe.size() < kLocalHeaderBytes) return FirstEntry{};
  Cursor in(probe.substr(kLocalLengthsOffset));
  const std::string_view rest = probe.substr(kLocalHeaderBytes);
  const std::string_view name = rest.substr(0, in.Fixed<uint16_t>());
  return FirstEntry{name, rest.substr(name.size(), in.Fixed<uint16_t>())};
}

}  // namespace tensorkeep::zip
