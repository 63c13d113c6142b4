// What must hold between the blobs that a format encodes and those that it
// decodes. The conformance suite and the fuzzers both ask here, so a fault is
// an internal error and not a test's failure.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_ROUND_TRIP_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_ROUND_TRIP_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/serializers/checked_decode.h"

namespace tensorkeep::conformance {

// Files, as a user would push them.
struct Push {
  // The declaration of one of the files, with its size.
  InputFile Declare(const std::string& path) const;

  // Its weight sets, with this much memory for each file.
  absl::StatusOr<std::vector<DecodedSet>> Decode(
      uint64_t budget = UINT64_MAX) const;

  Folder folder;
  std::map<std::string, InputFile> named;  // The others are recognised.
};

// Encodes `blobs` within their budget, and checks that the files decode to the
// same blobs, but for the format's declared Differences. kCannotExport if the
// encoder refuses them.
absl::StatusOr<Push> RoundTrip(std::string_view format, const HeldBlobs& blobs,
                               const EncodeOptions& options = {});

// The same for a weight set that was decoded from `source`, as when a version
// is derived from another.
absl::StatusOr<Push> RoundTripAgain(const DecodedSet& set, const Push& source);

// Whether the files of `set` give its blobs without the rest of `source`. If
// not, as with a part of a split model, no more can be asked of its export.
bool StandsAlone(const DecodedSet& set, const Push& source);

}  // namespace tensorkeep::conformance

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_ROUND_TRIP_H_
