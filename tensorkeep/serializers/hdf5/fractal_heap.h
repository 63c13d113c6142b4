// Where the newer form of group keeps its links once it has more than a few: in
// a "fractal heap", which a B-tree of version 2 indexes.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_FRACTAL_HEAP_H_
#define TENSORKEEP_SERIALIZERS_HDF5_FRACTAL_HEAP_H_

#include <cstdint>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/hdf5/file.h"

namespace tensorkeep::hdf5 {

// Where each link's message lies.
absl::StatusOr<std::vector<FileRange>> LocateLinks(File& file,
                                                   uint64_t heap_address,
                                                   uint64_t index_address);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_FRACTAL_HEAP_H_
