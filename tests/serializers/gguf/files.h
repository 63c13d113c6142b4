// Builds GGUF files by hand, sharing no code with the serializer.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_GGUF_FILES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_GGUF_FILES_H_

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "tests/serializers/harness.h"

namespace tensorkeep::gguf {

// The format's numbers for values, and for tensors.
inline constexpr uint32_t kU8 = 0;
inline constexpr uint32_t kU16 = 2;
inline constexpr uint32_t kU32 = 4;
inline constexpr uint32_t kI32 = 5;
inline constexpr uint32_t kText = 8;
inline constexpr uint32_t kList = 9;
inline constexpr uint32_t kF32 = 0;
inline constexpr uint32_t kQ8 = 8;

class GgufFile {
 public:
  explicit GgufFile(bool big_endian = false, uint32_t version = 3)
      : big_endian_(big_endian), version_(version) {}

  template <typename T>
  std::string Number(T number) const {
    std::string bytes(sizeof(T), '\0');
    std::memcpy(bytes.data(), &number, sizeof(T));
    if (big_endian_) std::ranges::reverse(bytes);
    return bytes;
  }
  std::string Text(const std::string& text) const {
    return Number<uint64_t>(text.size()) + text;
  }
  std::string List(uint32_t type, uint64_t count,
                   const std::string& items) const {
    return Number(type) + Number(count) + items;
  }

  GgufFile& Key(const std::string& key, uint32_t type,
                const std::string& value) {
    keys_ += Text(key) + Number(type) + value;
    ++key_count_;
    return *this;
  }
  GgufFile& TextKey(const std::string& key, const std::string& value) {
    return Key(key, kText, Text(value));
  }
  GgufFile& Align(uint32_t alignment) {
    alignment_ = std::clamp<uint32_t>(alignment, 1, 4096);
    return Key("general.alignment", kU32, Number(alignment));
  }
  GgufFile& Part(uint16_t index, uint16_t count, int32_t tensors) {
    Key("split.no", kU16, Number(index));
    Key("split.count", kU16, Number(count));
    return Key("split.tensors.count", kI32, Number(tensors));
  }

  // `sizes` are in the file's order, innermost first.
  GgufFile& Tensor(const std::string& name, uint32_t type, const Shape& sizes,
                   const std::string& bytes,
                   std::optional<uint64_t> offset = std::nullopt) {
    tensors_ += Text(name) + Number(static_cast<uint32_t>(sizes.size()));
    for (const uint64_t size : sizes) tensors_ += Number(size);
    tensors_ += Number(type) + Number<uint64_t>(offset.value_or(data_.size()));
    ++tensor_count_;
    data_ += Padded(bytes);
    return *this;
  }
  GgufFile& Floats(const std::string& name, uint64_t count) {
    return Tensor(name, kF32, {count}, Pattern(4 * count, name.back()));
  }

  std::string Preamble() const {
    return "GGUF" + Number(version_) + Number(tensor_count_) +
           Number(key_count_) + keys_;
  }
  std::string Build() const { return Padded(Preamble() + tensors_) + data_; }

 private:
  std::string Padded(std::string bytes) const {
    while (bytes.size() % alignment_ != 0) bytes += '\0';
    return bytes;
  }

  bool big_endian_;
  uint32_t version_;
  uint32_t alignment_ = 32;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_;
  std::string tensors_;
  std::string data_;
};

// A value of every type.
inline GgufFile WithEveryValue(bool big_endian = false, uint32_t version = 3) {
  GgufFile f(big_endian, version);
  f.Key("u8", 0, f.Number<uint8_t>(200)).Key("i8", 1, f.Number<int8_t>(-100));
  f.Key("u16", 2, f.Number<uint16_t>(513));
  f.Key("i16", 3, f.Number<int16_t>(-2));
  f.Key("u32", 4, f.Number(70'000U)).Key("i32", 5, f.Number(-70'000));
  f.Key("f32", 6, f.Number(1e-5F)).Key("bool", 7, "\1").TextKey("text", "é\n");
  f.Key("u64", 10, f.Number(UINT64_MAX)).Key("i64", 11, f.Number(INT64_MIN));
  f.Key("f64", 12, f.Number(0.1));
  f.Key("words", kList, f.List(kText, 2, f.Text("a\"") + f.Text("")));
  f.Key("nested", kList,
        f.List(kList, 2, f.List(kI32, 1, f.Number(7)) + f.List(kU8, 0, "")));
  f.Key("long", kList, f.List(kU8, 65, Pattern(65)));
  f.TextKey("latin", "\xe9").TextKey("\xe9", "key");
  return f;
}

// Three parts, of which the first has only metadata.
inline Folder SplitModel() {
  return {{"m-00001-of-00003.gguf",
           GgufFile().TextKey("general.name", "m").Part(0, 3, 3).Build()},
          {"m-00002-of-00003.gguf",
           GgufFile().Part(1, 3, 3).Floats("b", 3).Floats("a", 9).Build()},
          {"m-00003-of-00003.gguf",
           GgufFile().Part(2, 3, 3).Floats("c", 2).Build()}};
}

}  // namespace tensorkeep::gguf

#endif  // TENSORKEEP_TESTS_SERIALIZERS_GGUF_FILES_H_
