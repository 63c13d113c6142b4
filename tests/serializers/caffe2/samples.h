// Caffe2's files, made by protobuf itself from text.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CAFFE2_SAMPLES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CAFFE2_SAMPLES_H_

#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/text_format.h"
#include "tensorkeep/serializers/caffe2/schema.h"
#include "tensorkeep/serializers/cursor.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::caffe2 {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

template <typename Message>
std::string Binary(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message.SerializeAsString();
}

// A BlobProto of type Tensor, with these fields in its TensorProto.
inline std::string TensorBlob(const std::string& fields,
                              const std::string& name = "w") {
  return Binary<BlobProto>(fmt::format(
      "name: '{0}' type: 'Tensor' tensor {{ name: '{0}' {1} }}", name, fields));
}

inline std::string Minidb(
    const std::vector<std::pair<std::string, std::string>>& records) {
  std::string file;
  for (const auto& [key, value] : records) {
    AppendFixed<int32_t>(file, key.size());
    AppendFixed<int32_t>(file, value.size());
    file.append(key).append(value);
  }
  return file;
}

template <typename T>
std::string Raw(const std::vector<T>& values) {
  return std::string(AsChars(std::span(values)));
}

inline std::vector<std::string> NamesOf(const Collected& decoded) {
  std::vector<std::string> names;
  names.reserve(decoded.specs.size());
  for (const BlobSpec& spec : decoded.specs) names.push_back(spec.name);
  return names;
}

inline absl::StatusOr<Collected> Push(const std::string& bytes,
                                      const std::string& path = "file") {
  return DecodeFile({.path = path}, bytes);
}

// As the server does for a derived version.
inline absl::StatusOr<std::string> WriteBack(const Collected& decoded,
                                             const std::string& path = "file",
                                             Metadata options = {}) {
  TK_ASSIGN_OR_RETURN(const Folder files,
                      EncodeFolder(decoded.result.format,
                                   HeldBlobs(decoded.specs, decoded.contents),
                                   {.metadata = decoded.metadata,
                                    .format_options = std::move(options),
                                    .source_paths = {path}}));
  EXPECT_EQ(files.size(), 1);
  return files.begin()->second;
}

inline void Replace(Collected& decoded, BlobSpec spec, std::string bytes) {
  const size_t index = decoded.IndexOf(spec.name);
  spec.bytes = bytes.size();
  decoded.specs.at(index) = std::move(spec);
  decoded.contents.at(index) = std::move(bytes);
}

// Field 99, which no message has.
inline constexpr char kUnknownField[] = "\x98\x06\x2a";

}  // namespace tensorkeep::caffe2

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CAFFE2_SAMPLES_H_
