// The files that "hf://org/model[@revision][/path]" names.

#ifndef TENSORKEEP_CLIENT_HUB_HUB_SOURCE_H_
#define TENSORKEEP_CLIENT_HUB_HUB_SOURCE_H_

#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/client/hub/hub_connection.h"
#include "tensorkeep/client/transfer/part.h"

namespace tensorkeep::client {

inline bool IsHubUrl(std::string_view text) {
  return text.starts_with("hf://");
}

struct HubSource {
  std::string url;          // With the commit in place of the revision.
  std::vector<Part> parts;  // Remote ones. They borrow the connection.
  std::vector<std::string> notices;
};

// All are of one commit. A path picks a file, which is then named by its base
// name, or the contents of a folder. kInvalidName; kFileNotFound; or as `hub`
// fails.
absl::StatusOr<HubSource> ListHubSource(Operation& operation,
                                        HubConnection& hub,
                                        std::string_view url);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_HUB_HUB_SOURCE_H_
