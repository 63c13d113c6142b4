// Paddle's files, built byte by byte and apart from our own writer.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_PADDLE_FILES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_PADDLE_FILES_H_

#include <string>
#include <vector>

#include "tensorkeep/serializers/cursor.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::paddle {

using Dims = std::vector<int64_t>;

inline constexpr int kFp32 = 5;

inline std::string Number(int field, int64_t value) {
  std::string out;
  AppendVarint(out, field << 3);
  AppendVarint(out, value);
  return out;
}

inline std::string Field(int field, const std::string& bytes) {
  std::string out;
  AppendVarint(out, field << 3 | 2);
  AppendVarint(out, bytes.size());
  return out + bytes;
}

inline std::string Descriptor(const Dims& dims, int code = kFp32) {
  std::string out = Number(1, code);
  for (const int64_t size : dims) out += Number(2, size);
  return out;
}

inline std::string StreamOf(const std::string& descriptor,
                            const std::string& data, const Lod& lod = {}) {
  std::string out(4, '\0');
  AppendFixed<uint64_t>(out, lod.size());
  for (const auto& level : lod) {
    AppendFixed<uint64_t>(out, 8 * level.size());
    for (const uint64_t offset : level) AppendFixed(out, offset);
  }
  AppendFixed<uint32_t>(out, 0);
  AppendFixed<uint32_t>(out, descriptor.size());
  return out + descriptor + data;
}

// float32 [count], whose bytes are Pattern(4 * count, count).
inline std::string Floats(int64_t count) {
  return StreamOf(Descriptor({count}), Pattern(4 * count, count));
}

inline std::string Variable(const std::string& name, const Dims& dims,
                            int kind = 7, bool persistable = true) {
  const std::string type =
      Number(1, kind) + Field(3, Field(1, Descriptor(dims)));
  return Field(3, Field(1, name) + Field(2, type) + Number(3, persistable));
}

// With the variables, an operator and a second block that are no parameters.
inline std::string ProtoProgram(const std::string& variables) {
  return Field(1, Number(1, 0) + Number(2, -1) + Variable("feed", {}, 9) +
                      Variable("x", {-1, 3}, 7, false) + variables +
                      Variable("fetch", {}, 10) + Field(4, Field(3, "mul"))) +
         Field(1, Number(1, 1) + Number(2, 0) + Variable("inner", {1})) +
         Field(4, Number(1, 2006002));
}

inline std::string PirType(int count) {
  return R"({"%":1,"TT":{"#":"0.t_dtensor","D":[{"#":"0.t_f32"},[)" +
         std::to_string(count) + R"(],"NCHW",[],0]}})";
}

inline std::string PirParameter(const std::string& name, int count,
                                const std::string& more = R"(,"OA":[1,0,1])") {
  return R"({"#":"p","A":[0,1,1,")" + name + R"("],"O":)" + PirType(count) +
         more + "}";
}

inline std::string PirData(const std::string& name, int count,
                           const std::string& persistable) {
  return R"({"#":"1.data","A":[{"AT":{"#":"0.a_str","D":")" + name +
         R"("},"N":"name"},{"AT":{"D":"float32"},"N":"dtype"}],"O":[)" +
         PirType(count) + R"(],"OA":[{"AT":{"D":[{"#":"0.a_bool","D":)" +
         persistable + R"(}]},"N":"persistable"}]})";
}

inline std::string PirRegions(const std::vector<std::string>& operations) {
  return R"("regions":[{"blocks":[{"ops":[)" + Join(operations, ",") + "]}]}]";
}

inline std::string PirProgram(const std::vector<std::string>& operations) {
  return R"({"base_code":{"magic":"pir","version":1},"program":{)" +
         PirRegions(operations) + "}}";
}

// Three parameters, declared in another order than that of their file.
inline std::string ThreeInProto() {
  return ProtoProgram(Variable("conv2", {3}) + Variable("conv10", {2}) +
                      Variable("Z", {1}));
}
inline std::string ThreeInPir() {
  return PirProgram({PirParameter("conv2", 3), PirParameter("conv10", 2, ""),
                     PirParameter("unsaved", 9, R"(,"OA":[0,0,1])"),
                     PirData("x", 3, "false"), PirParameter("Z", 1)});
}
inline std::string ThreeStreams() { return Floats(1) + Floats(2) + Floats(3); }

inline std::vector<std::string> NamesOf(std::span<const BlobSpec> specs) {
  std::vector<std::string> names;
  for (const BlobSpec& spec : specs) names.push_back(spec.name);
  return names;
}

inline DecodedSet OnlySet(const Folder& folder) {
  const std::vector<DecodedSet> sets = Must(DecodeFolder(folder));
  EXPECT_EQ(sets.size(), 1);
  return sets.at(0);
}

}  // namespace tensorkeep::paddle

#endif  // TENSORKEEP_TESTS_SERIALIZERS_PADDLE_FILES_H_
