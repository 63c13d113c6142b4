// Reading the JSON of requests. Errors are kInvalidRequest or kLimitExceeded.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_JSON_FIELDS_H_
#define TENSORKEEP_SERVER_HUB_WIRE_JSON_FIELDS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace tensorkeep::hub {

using Json = nlohmann::json;

// An object of at most 10,000 values, since each takes far more memory than its
// text does.
absl::StatusOr<Json> ParseObject(std::string_view text);

// A field that is absent or null reads as empty, or 0. So does each field of
// what is not an object.
absl::StatusOr<std::string> TextField(const Json& object, const char* name);
absl::StatusOr<uint64_t> SizeField(const Json& object, const char* name);
absl::StatusOr<std::span<const Json>> ListField(const Json& object,
                                                const char* name);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_JSON_FIELDS_H_
