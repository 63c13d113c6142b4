// Blobs and files for the conformance suite to work on.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SAMPLES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SAMPLES_H_

#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/tensor/graph/graph.h"
#include "tests/serializers/conformance/round_trip.h"

namespace tensorkeep::conformance {

// A tensor of a valid shape, in whose bytes a misplaced one shows.
void AddTensor(std::string name, DType dtype, Shape shape, HeldBlobs& blobs);

// A chain of `nodes` nodes, made by hand as a client might.
void AddGraph(std::string name, std::string_view framework, int nodes,
              HeldBlobs& blobs);

// The default options, and then those of each variant of the format.
std::vector<EncodeOptions> VariantsOf(std::string_view format);

// Takes each of `offered` in turn, unless the encoder then refuses. Each step
// must make a RoundTrip.
absl::StatusOr<HeldBlobs> CarryWhatFits(std::string_view format,
                                        const HeldBlobs& offered,
                                        const EncodeOptions& options);

// A few small blobs of different kinds, less those that the encoder refuses.
HeldBlobs SampleBlobs(std::string_view format, const EncodeOptions& options);

// Small, sound files: an export in each variant, and those that only test code
// can write.
std::vector<Push> SamplesOf(const FormatInfo& format);

// Leaves the files for the fuzzers, if seeds are wanted.
void KeepAsSeeds(const Push& push);

}  // namespace tensorkeep::conformance

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SAMPLES_H_
