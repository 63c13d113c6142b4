// The attributes of an object that are one piece of text.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_ATTRIBUTES_H_
#define TENSORKEEP_SERIALIZERS_HDF5_ATTRIBUTES_H_

#include <cstdint>
#include <map>
#include <string>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/hdf5/object.h"

namespace tensorkeep::hdf5 {

// Not thread-safe. It borrows the file.
class TextAttributes {
 public:
  explicit TextAttributes(File& file) : file_(file) {}

  // Those in the object's header; it passes over any that it cannot make out. A
  // long text is cut, but stays too long for metadata.
  absl::StatusOr<Metadata> Of(const Object& object);

 private:
  // Texts of varying length lie in shared collections, each under a number.
  using Collection = std::map<uint32_t, std::string>;

  absl::Status Add(std::string_view message, Metadata& texts);
  absl::StatusOr<const Collection*> FindCollection(uint64_t address);

  File& file_;
  std::map<uint64_t, Collection> collections_;
};

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_ATTRIBUTES_H_
