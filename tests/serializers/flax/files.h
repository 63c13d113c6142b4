// What flax.serialization writes, spelled out piece by piece.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_FLAX_FILES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_FLAX_FILES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tests/serializers/zip/zip_file.h"

namespace tensorkeep::flax {

// A tag, and the number of four bytes that follows it.
inline std::string Tagged(char tag, uint32_t number) {
  return tag + zip::Packed(__builtin_bswap32(number));
}

inline std::string Count(uint32_t count) { return Tagged('\xce', count); }

inline std::string Text(const std::string& text) {
  return Tagged('\xdb', text.size()) + text;
}

inline std::string Map(
    const std::vector<std::pair<std::string, std::string>>& items) {
  std::string bytes = Tagged('\xdf', items.size());
  for (const auto& [key, value] : items) bytes += Text(key) + value;
  return bytes;
}

inline std::string Extension(char kind, const std::string& payload) {
  return Tagged('\xc9', payload.size()) + kind + payload;
}

inline std::string NumpyArray(const std::vector<uint32_t>& shape,
                              const std::string& dtype,
                              const std::string& data) {
  std::string fields = "\x93" + Tagged('\xdd', shape.size());
  for (const uint32_t size : shape) fields += Count(size);
  return Extension(1,
                   fields + Text(dtype) + Tagged('\xc6', data.size()) + data);
}

// As Flax writes an array of over 1 GiB. This one has the shape [2, 3].
inline std::string SplitArray(const std::string& first,
                              const std::string& second) {
  return Map({{"__msgpack_chunked_array__", "\xc3"},
              {"shape", Map({{"0", Count(2)}, {"1", Count(3)}})},
              {"chunks", Map({{"0", first}, {"1", second}})}});
}

inline std::string SampleTree() {
  return Map(
      {{"step", Count(7)},
       {"dense", Map({{"kernel", NumpyArray({1, 2}, "bfloat16", "abcd")}})},
       {"split", SplitArray(NumpyArray({4}, "uint8", "1234"),
                            NumpyArray({2}, "uint8", "56"))}});
}

}  // namespace tensorkeep::flax

#endif  // TENSORKEEP_TESTS_SERIALIZERS_FLAX_FILES_H_
