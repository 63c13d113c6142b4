// Pickles and checkpoints, spelled out piece by piece.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_CHECKPOINTS_H_
#define TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_CHECKPOINTS_H_

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/base/text.h"
#include "tests/serializers/zip/zip_file.h"

namespace tensorkeep::pytorch {

// Each of these gives opcodes that leave one value on the stack.

inline std::string Int(int64_t number) {
  return "\x8a\x08" + zip::Packed(number);
}

inline std::string Float(double number) {
  return "G" + zip::Packed(__builtin_bswap64(std::bit_cast<uint64_t>(number)));
}

inline std::string Str(const std::string& text) {
  return "X" + zip::Packed<uint32_t>(text.size()) + text;
}

inline std::string Global(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

inline std::string Tuple(const std::vector<std::string>& items) {
  return "(" + Join(items, "") + "t";
}

inline std::string List(const std::vector<std::string>& items) {
  return "](" + Join(items, "") + "e";
}

inline std::string Ints(const std::vector<int64_t>& numbers) {
  std::string items;
  for (const int64_t number : numbers) items += Int(number);
  return Tuple({items});
}

// `empty` makes the dict.
inline std::string Dict(
    const std::vector<std::pair<std::string, std::string>>& items,
    const std::string& empty = "}") {
  std::string opcodes = empty + "(";
  for (const auto& [key, value] : items) opcodes += Str(key) + value;
  return opcodes + "u";
}

inline std::string Call(const std::string& module, const std::string& name,
                        const std::vector<std::string>& arguments = {}) {
  return Global(module, name) + Tuple(arguments) + "R";
}

inline std::string Instance(
    const std::string& module, const std::string& name,
    const std::vector<std::pair<std::string, std::string>>& attributes) {
  return Global(module, name) + ")\x81" + Dict(attributes) + "b";
}

// `part` is only for the older form.
inline std::string Storage(const std::string& key,
                           const std::string& type = "Byte", int64_t count = 6,
                           const std::string& device = "cpu",
                           const std::string& part = "") {
  return Tuple({Str("storage"), Global("torch", type + "Storage"), Str(key),
                Str(device), Int(count), part}) +
         "Q";
}

// `more` follows the arguments that all makers since _rebuild_tensor_v2 take.
inline std::string View(const std::string& storage, int64_t offset,
                        const std::vector<int64_t>& shape,
                        const std::vector<int64_t>& strides,
                        const std::string& more = "",
                        const std::string& maker = "_rebuild_tensor_v2") {
  return Call("torch._utils", maker,
              {storage, Int(offset), Ints(shape), Ints(strides), "\x89",
               Call("collections", "OrderedDict"), more});
}

// One byte of storage "0".
inline std::string ByteAt(int64_t offset) {
  return View(Storage("0"), offset, {}, {});
}

inline std::string Pickled(const std::string& value) {
  return "\x80\x02" + value + ".";
}

// The storages have the keys "0", "1" and so on.
inline std::vector<zip::TestMember> MembersOf(
    const std::string& value,
    const std::vector<std::string>& storages = {"abcdef"}) {
  std::vector<zip::TestMember> members = {{"archive/data.pkl", Pickled(value)}};
  for (size_t i = 0; i < storages.size(); ++i) {
    members.push_back({"archive/data/" + std::to_string(i), storages[i]});
  }
  members.push_back({"archive/version", "3\n"});
  return members;
}

inline std::string ZipCheckpoint(const std::string& value,
                                 const std::vector<std::string>& storages = {
                                     "abcdef"}) {
  return zip::ZipFile(
      MembersOf(value, storages),
      {.descriptors = true, .local_extra = std::string("FB\0\0", 4)});
}

// Its one storage, "0", has `count` elements.
inline std::string OlderCheckpoint(const std::string& value, int64_t count,
                                   const std::string& storage) {
  return Pickled("\x8a\x0a" + *FromHex("6cfc9c46f9206aa85019")) +
         Pickled(Int(1001)) + Pickled(Dict({{"little_endian", "\x88"}})) +
         Pickled(value) + Pickled(List({Str("0")})) + zip::Packed(count) +
         storage;
}

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_CHECKPOINTS_H_
