// The Range header of HTTP.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_RANGE_H_
#define TENSORKEEP_SERVER_HUB_WIRE_RANGE_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep::hub {

// The one range of a file of `size` bytes that `header` asks for, cut back to
// its end. nullopt if the whole file should be sent, as the standard allows for
// a header that is empty, malformed or has several ranges. kInvalidSlice if no
// byte lies in the range.
absl::StatusOr<std::optional<FileRange>> ParseRange(std::string_view header,
                                                    uint64_t size);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_RANGE_H_
