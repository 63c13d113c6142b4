// Builds .om files, which no encoder of ours writes.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_OM_FILE_H_
#define TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_OM_FILE_H_

#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/serializers/cursor.h"

namespace tensorkeep::graphengine {

// The type and bytes of each.
using Partitions = std::vector<std::pair<uint32_t, std::string>>;

enum class Form : uint8_t { kVersion1, kNarrow, kWide };

template <typename T>
std::string Patched(std::string file, size_t offset, T value) {
  return file.replace(offset, sizeof(T), AsChars(std::span(&value, 1)));
}

inline std::string OmFile(const std::vector<Partitions>& models,
                          Form form = Form::kNarrow) {
  std::string body;
  const auto append = [&](uint64_t value) {
    form == Form::kWide ? AppendFixed(body, value)
                        : AppendFixed<uint32_t>(body, value);
  };
  for (const Partitions& partitions : models) {
    std::string data;
    append(partitions.size());
    for (const auto& [type, bytes] : partitions) {
      append(type);
      append(data.size());
      append(bytes.size());
      data += bytes;
    }
    body += data;
  }
  std::string file =
      Patched<uint32_t>("IMOD" + std::string(252, '\0') + body, 4, 256);
  file = Patched(file, 8, form == Form::kVersion1 ? 0x10000000 : 0x20000000);
  file = form == Form::kWide ? Patched<uint64_t>(file, 184, body.size())
                             : Patched<uint32_t>(file, 76, body.size());
  return form == Form::kVersion1 ? file.replace(156, 8, "1.11.z.0")
                                 : Patched<uint32_t>(file, 156, models.size());
}

}  // namespace tensorkeep::graphengine

#endif  // TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_OM_FILE_H_
