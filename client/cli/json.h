// How every command writes its JSON.

#ifndef TENSORKEEP_CLIENT_CLI_JSON_H_
#define TENSORKEEP_CLIENT_CLI_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace tensorkeep::cli {

using Json = nlohmann::ordered_json;

// One line, all ASCII, so that no name can send a terminal a control character.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_JSON_H_
