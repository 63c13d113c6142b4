// HDF5 files, sound or not, in each of the forms that groups have. They lack
// the checksums, and the fields that we do not read are zeros.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_KERAS_HDF5_FILE_H_
#define TENSORKEEP_TESTS_SERIALIZERS_KERAS_HDF5_FILE_H_

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/serializers/hdf5/object.h"
#include "tests/serializers/zip/zip_file.h"

namespace tensorkeep::hdf5 {

using zip::Packed;

enum class GroupForm : uint8_t { kSymbolTable, kLinksInHeader, kLinksInHeap };
inline constexpr std::array kGroupForms = {GroupForm::kSymbolTable,
                                           GroupForm::kLinksInHeader,
                                           GroupForm::kLinksInHeap};

inline std::string Zeros(size_t count) {
  std::string zeros(count, '\0');
  return zeros;
}

inline std::string TypeMessage(uint8_t type_class, uint8_t bits,
                               uint32_t bytes) {
  return Packed<uint8_t, uint8_t, uint16_t>(0x10 | type_class, bits, 0) +
         Packed(bytes);
}

inline std::string Int16Type(bool big_endian = false) {
  return TypeMessage(0, big_endian ? 9 : 8, 2) +
         Packed<uint16_t, uint16_t>(0, 16);
}

inline std::string Float16Type() {
  return TypeMessage(1, 0x20, 2) + Packed<uint16_t, uint16_t>(0, 16) +
         Packed<uint8_t, uint8_t, uint8_t, uint8_t, uint32_t>(10, 5, 0, 10, 15);
}

inline std::string SpaceMessage(const Shape& shape) {
  std::string message =
      Packed<uint8_t, uint8_t, uint16_t, uint32_t>(1, shape.size(), 0, 0);
  for (const uint64_t size : shape) message += Packed(size);
  return message;
}

// Each method that returns a number writes something, and gives its address.
class FileBuilder {
 public:
  using Messages = std::vector<std::pair<Message::Type, std::string>>;
  using Links = std::vector<std::pair<std::string, uint64_t>>;

  explicit FileBuilder(GroupForm form = GroupForm::kSymbolTable)
      : form_(form) {}

  uint64_t Put(const std::string& bytes) {
    file_ += bytes;
    return file_.size() - bytes.size();
  }

  // The last message goes to a block of its own.
  uint64_t PutObject(Messages messages) {
    const std::string last = Framed(messages.back());
    const std::string block = old() ? last : "OCHK" + last + Zeros(4);
    messages.back() = {Message::Type::kContinuation,
                       Packed(Put(block), block.size())};
    std::string first;
    for (const auto& message : messages) first += Framed(message);
    const std::string size = Packed<uint32_t>(first.size());
    return Put(old() ? "\1" + Zeros(7) + size + Zeros(4) + first
                     : "OHDR\2\2" + size + first + Zeros(4));
  }

  // A layout in `more` takes the place of the true one.
  uint64_t PutDataset(const std::string& type, const Shape& shape,
                      const std::string& data, Messages more = {}) {
    more.insert(more.end(), {{Message::Type::kDatatype, type},
                             {Message::Type::kDataspace, SpaceMessage(shape)},
                             {Message::Type::kLayout,
                              "\3\1" + Packed(Put(data), data.size())}});
    return PutObject(std::move(more));
  }

  uint64_t PutGroup(const Links& links, Messages more = {}) {
    if (old()) {
      more.emplace_back(Message::Type::kSymbolTable, SymbolTableOf(links));
    } else if (form_ == GroupForm::kLinksInHeap) {
      more.emplace_back(Message::Type::kLinkInfo, Zeros(2) + HeapOf(links));
    } else {
      more.emplace_back(Message::Type::kLinkInfo,
                        Zeros(2) + Packed(kNoAddress, kNoAddress));
      for (const auto& link : links)
        more.emplace_back(Message::Type::kLink, LinkMessage(link));
    }
    return PutObject(std::move(more));
  }

  // A text of varying length, as h5py writes a str.
  Messages::value_type Attribute(const std::string& name,
                                 const std::string& text) {
    const std::string entry = Packed<uint64_t, uint64_t>(1, text.size()) +
                              text + Zeros(24 - text.size() % 8);
    const uint64_t collection =
        Put("GCOL\1" + Zeros(3) + Packed(16 + entry.size()) + entry);
    const std::string type = TypeMessage(9, 1, 16);
    const std::string space = SpaceMessage({});
    return {
        Message::Type::kAttribute,
        Packed<uint16_t, uint16_t, uint16_t, uint16_t>(
            2, name.size() + 1, type.size(), space.size()) +
            name + '\0' + type + space +
            Packed<uint32_t, uint64_t, uint32_t>(text.size(), collection, 1)};
  }

  std::string Finish(uint64_t root) const {
    const std::string start =
        Packed<uint64_t>(0) + Packed(kNoAddress, file_.size());
    const std::string superblock =
        std::string(kSignature) +
        (old() ? Zeros(5) + "\10\10" + Zeros(9) + start + Packed(kNoAddress) +
                     Zeros(8)
               : "\2\10\10" + Zeros(1) + start) +
        Packed(root);
    return superblock + file_.substr(superblock.size());
  }

 private:
  bool old() const { return form_ == GroupForm::kSymbolTable; }

  std::string Framed(const Messages::value_type& message) const {
    const auto type = static_cast<uint8_t>(message.first);
    return Packed(type) + Zeros(old() ? 1 : 0) +
           Packed<uint16_t>(message.second.size()) + Zeros(old() ? 4 : 1) +
           message.second;
  }

  static std::string LinkMessage(const Links::value_type& link) {
    return "\1\1" + Packed<uint16_t>(link.first.size()) + link.first +
           Packed(link.second);
  }

  std::string SymbolTableOf(const Links& links) {
    std::string names;
    std::string symbols = "SNOD\1" + Zeros(1) + Packed<uint16_t>(links.size());
    for (const auto& [name, address] : links) {
      symbols += Packed(names.size(), address) + Zeros(24);
      names += name + '\0';
    }
    const uint64_t tree = Put("TREE" + Zeros(2) + Packed<uint16_t>(1) +
                              Zeros(24) + Packed(Put(symbols)));
    return Packed(tree, Put("HEAP" + Zeros(4) +
                            Packed(names.size(), kNoAddress, Put(names))));
  }

  // A heap whose root is a table of one block, and an index of one leaf.
  std::string HeapOf(const Links& links) {
    std::string block = "FHDB" + Zeros(13);
    std::string leaf = "BTLF" + Zeros(2);
    for (const auto& link : links) {
      const std::string message = LinkMessage(link);
      leaf +=
          Zeros(5) + Packed<uint32_t, uint16_t>(block.size(), message.size());
      block += message;
    }
    const uint64_t table = Put("FHIB" + Zeros(13) + Packed(Put(block)));
    const uint64_t heap =
        Put("FRHP" + Zeros(106) +
            Packed<uint16_t, uint64_t, uint64_t, uint16_t, uint16_t, uint64_t,
                   uint16_t>(4, 65536, 65536, 32, 1, table, 1));
    return Packed(heap,
                  Put("BTHD" + Zeros(2) +
                      Packed<uint32_t, uint16_t, uint32_t, uint64_t, uint16_t>(
                          512, 11, 0, Put(leaf), links.size())));
  }

  GroupForm form_;
  std::string file_ = Zeros(96);  // Room for the superblock.
};

inline std::string SampleFile(GroupForm form) {
  FileBuilder file(form);
  const uint64_t kernel = file.PutDataset(Float16Type(), {1, 2}, "abcd");
  const uint64_t swapped = file.PutDataset(Int16Type(true), {}, "ef");
  const uint64_t opaque = file.PutDataset(
      TypeMessage(5, 0, 2), {1}, "gh", {file.Attribute("dtype", "bfloat16")});
  const uint64_t dense =
      file.PutGroup({{"kernel:0", kernel}, {"swapped", swapped}});
  return file.Finish(file.PutGroup({{"dense", dense}, {"opaque", opaque}},
                                   {file.Attribute("backend", "jax")}));
}

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_TESTS_SERIALIZERS_KERAS_HDF5_FILE_H_
