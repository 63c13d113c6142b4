// The members of a group, in each of the forms that HDF5 has for them.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_GROUP_H_
#define TENSORKEEP_SERIALIZERS_HDF5_GROUP_H_

#include <cstdint>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/hdf5/object.h"

namespace tensorkeep::hdf5 {

struct Link {
  std::string name;  // If it is cut, it is still too long for a blob.
  uint64_t address = kNoAddress;  // None if it leads out of the file.
};

// Empty if `object` is no group. A soft link, which only names what another
// leads to, is left out.
absl::StatusOr<std::vector<Link>> ReadLinks(File& file, const Object& object);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_GROUP_H_
