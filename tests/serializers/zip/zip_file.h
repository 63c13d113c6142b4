// Zip archives in each of the forms that writers use, sound or not.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_ZIP_ZIP_FILE_H_
#define TENSORKEEP_TESTS_SERIALIZERS_ZIP_ZIP_FILE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/zip/member.h"

namespace tensorkeep::zip {

struct TestMember {
  std::string name;
  std::string content;

  // Each takes the place of the true value.
  std::optional<uint16_t> method;
  std::optional<std::string> data;
  std::optional<uint64_t> size;
  std::optional<uint32_t> crc;
  std::optional<uint64_t> offset;
  uint16_t flags = 0;
};

struct TestForm {
  bool deflated = false;
  bool descriptors = false;  // Sizes and checksums follow the data.
  bool zip64 = false;
  std::string local_extra;
  std::string comment;
};

template <typename... Numbers>
std::string Packed(Numbers... numbers) {
  std::string bytes;
  (AppendFixed(bytes, numbers), ...);
  return bytes;
}

// A deflate stream whose blocks are not compressed.
inline std::string PlainDeflate(std::string_view bytes) {
  std::string stream;
  do {
    const auto size =
        static_cast<uint16_t>(std::min<size_t>(bytes.size(), 50'000));
    stream += Packed<uint8_t, uint16_t, uint16_t>(size == bytes.size() ? 1 : 0,
                                                  size, ~size);
    stream += bytes.substr(0, size);
    bytes.remove_prefix(size);
  } while (!bytes.empty());
  return stream;
}

inline std::string ZipFile(const std::vector<TestMember>& members,
                           const TestForm& form = {}) {
  const auto narrow = [&](uint64_t number) -> uint32_t {
    return form.zip64 ? UINT32_MAX : number;
  };
  std::string file;
  std::string directory;
  for (const TestMember& member : members) {
    const std::string data = member.data.value_or(
        form.deflated ? PlainDeflate(member.content) : member.content);
    const uint64_t size = member.size.value_or(member.content.size());
    const uint64_t offset = member.offset.value_or(file.size());
    const std::string start = Packed<uint16_t, uint16_t, uint16_t, uint32_t>(
        45, member.flags | (form.descriptors ? 8 : 0),
        member.method.value_or(form.deflated ? 8 : 0), 0);
    const std::string sizes = Packed(member.crc.value_or(Crc32(member.content)),
                                     narrow(data.size()), narrow(size));
    // A field that means nothing to us comes first.
    std::string extra = Packed<uint16_t, uint16_t, uint8_t>(0x5455, 1, 0);
    if (form.zip64)
      extra +=
          Packed<uint16_t, uint16_t>(1, 24) + Packed(size, data.size(), offset);

    file += "PK\3\4" + start;
    file += form.descriptors ? std::string(12, '\0') : sizes;
    file +=
        Packed<uint16_t, uint16_t>(member.name.size(), form.local_extra.size());
    file.append(member.name).append(form.local_extra).append(data);
    if (form.descriptors) file += "PK\7\10" + sizes;

    directory.append("PK\1\2--").append(start).append(sizes);
    directory += Packed<uint16_t, uint16_t, uint16_t, uint64_t>(
        member.name.size(), extra.size(), 1, 0);
    directory.append(Packed(narrow(offset)))
        .append(member.name)
        .append(extra)
        .append("!");
  }
  const uint64_t offset = file.size();
  const uint64_t count = members.size();
  file += directory;
  if (form.zip64) {
    const uint64_t record = file.size();
    file += "PK\6\6" + Packed<uint64_t, uint32_t, uint64_t>(44, 0, 0) +
            Packed(count, count, directory.size(), offset);
    file += "PK\6\7" + Packed<uint32_t, uint64_t, uint32_t>(0, record, 1);
  }
  return file + "PK\5\6" +
         Packed<uint32_t, uint16_t, uint16_t>(0, narrow(count), narrow(count)) +
         Packed(narrow(directory.size()), narrow(offset)) +
         Packed<uint16_t>(form.comment.size()) + form.comment;
}

inline std::vector<TestForm> AllTestForms() {
  return {{},
          {.deflated = true},
          {.descriptors = true, .local_extra = std::string("XY\2\0ZZ", 6)},
          {.zip64 = true, .comment = "A comment."},
          {.deflated = true, .descriptors = true, .zip64 = true}};
}

}  // namespace tensorkeep::zip

#endif  // TENSORKEEP_TESTS_SERIALIZERS_ZIP_ZIP_FILE_H_
