#include "tensorkeep/server/hub/wire/json_fields.h"

#include <stdexcept>

#include "tensorkeep/base/error.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kMaxJsonValues = 10'000;

// Null if it is absent.
absl::StatusOr<const Json*> FindField(const Json& object, const char* name,
                                      Json::value_t type, const char* kind) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return nullptr;
  if (found->type() == type) return &*found;
  return Error(Reason::kInvalidRequest, "the field '{}' must be {}", name,
               kind);
}

}  // namespace

absl::StatusOr<Json> ParseObject(std::string_view text) {
  size_t values = 0;
  // The parser has no other way to be stopped.
  const auto count = [&](int /*depth*/, Json::parse_event_t event, Json&) {
    if (event != Json::parse_event_t::key && ++values > kMaxJsonValues)
      throw std::length_error("");
    return true;
  };
  try {
    Json json = Json::parse(text, count, /*allow_exceptions=*/false);
    if (json.is_object()) return json;
    return Error(Reason::kInvalidRequest, "the request is not a JSON object");
  } catch (const std::length_error&) {
    return Error(Reason::kLimitExceeded,
                 "the request has more than {} JSON values", kMaxJsonValues);
  }
}

absl::StatusOr<std::string> TextField(const Json& object, const char* name) {
  TK_ASSIGN_OR_RETURN(const Json* field,
                      FindField(object, name, Json::value_t::string, "text"));
  return field == nullptr ? "" : field->get<std::string>();
}

absl::StatusOr<uint64_t> SizeField(const Json& object, const char* name) {
  TK_ASSIGN_OR_RETURN(const Json* field,
                      FindField(object, name, Json::value_t::number_unsigned,
                                "a whole number"));
  return field == nullptr ? 0 : field->get<uint64_t>();
}

absl::StatusOr<std::span<const Json>> ListField(const Json& object,
                                                const char* name) {
  TK_ASSIGN_OR_RETURN(const Json* field,
                      FindField(object, name, Json::value_t::array, "a list"));
  if (field == nullptr) return std::span<const Json>();
  return std::span(field->get_ref<const Json::array_t&>());
}

}  // namespace tensorkeep::hub
