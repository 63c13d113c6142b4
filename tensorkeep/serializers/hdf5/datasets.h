// The datasets of an HDF5 file, as tensors that are named by their paths.

#ifndef TENSORKEEP_SERIALIZERS_HDF5_DATASETS_H_
#define TENSORKEEP_SERIALIZERS_HDF5_DATASETS_H_

#include <cstdint>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/findings.h"
#include "tensorkeep/serializers/hdf5/file.h"

namespace tensorkeep::hdf5 {

struct Dataset {
  BlobSpec spec;
  uint64_t offset = 0;  // Its elements lie there, row-major.
  bool big_endian = false;
};

// In the order of their bytes, with valid specs and distinct names. The root's
// attributes, and the datasets that no tensor can be made of, go to `findings`.
absl::StatusOr<std::vector<Dataset>> FindDatasets(File& file,
                                                  Findings& findings);

}  // namespace tensorkeep::hdf5

#endif  // TENSORKEEP_SERIALIZERS_HDF5_DATASETS_H_
