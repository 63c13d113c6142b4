// What a pull leaves in its folder, for people and for the next pull.

#ifndef TENSORKEEP_CLIENT_PULL_RECORD_H_
#define TENSORKEEP_CLIENT_PULL_RECORD_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "tensorkeep/client/part.h"
#include "tensorkeep/tensor/file.h"

namespace tensorkeep::client {

struct PullRecord {
  // These are empty while the folder holds parts of two pulls.
  std::string ref;
  uint64_t version = 0;
  std::string digest;
  std::string encoding;  // Tells one export of a version from another.

  // What pulls have written, as they left it. The paths are valid.
  std::multimap<std::string, FileStamp> files;

  // An empty record if there is none that makes sense: nothing is then removed.
  static PullRecord Read(const File& folder);

  // Atomic and durable.
  absl::Status Write(const File& folder) const;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_PULL_RECORD_H_
