// The header of a group or a dataset: a list of typed messages.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_OBJECT_H_
#define TENSORKEEP_SERIALIZERS_HDF5_OBJECT_H_

#include <cstdint>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/hdf5/file.h"

namespace tensorkeep::hdf5 {

struct Message {
  enum class Type : uint8_t {
    kDataspace = 0x01,
    kLinkInfo = 0x02,
    kDatatype = 0x03,
    kLink = 0x06,
    kExternalFiles = 0x07,
    kLayout = 0x08,
    kAttribute = 0x0c,
    kContinuation = 0x10,
    kSymbolTable = 0x11,
  };

  Type type = Type::kDataspace;
  bool shared = false;   // `data` then only says where the message is.
  uint64_t address = 0;  // Of `data`.
  std::string data;
};

struct Object {
  // The first of that type; null if there is none.
  const Message* Find(Message::Type type) const;

  std::vector<Message> messages;
};

absl::StatusOr<Object> ReadObject(File& file, uint64_t address);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_OBJECT_H_
