// A fuzz target for each parser of ours.

#ifndef TENSORKEEP_TESTS_FUZZ_TARGETS_H_
#define TENSORKEEP_TESTS_FUZZ_TARGETS_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensorkeep::fuzz {

// An internal error is a finding. Any other is the input's fault.
using Target = std::function<absl::Status(std::string_view input)>;

std::map<std::string, Target> AllTargets();

// Those among them that parse what the Hub's clients send.
std::map<std::string, Target> HubTargets();

}  // namespace tensorkeep::fuzz

#endif  // TENSORKEEP_TESTS_FUZZ_TARGETS_H_
