#include "tensorkeep/rpc/credentials/token_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/base/timestamp.h"

namespace tensorkeep {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 4> kRightNames = {"no", "read", "write",
                                                         "admin"};
constexpr size_t kSecretBytes = 32;
constexpr size_t kMaxTokenNameBytes = 64;  // Too short for a secret.
constexpr int kMaxDepth = 4;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidRequest, format, std::forward<Args>(args)...);
}

// Refuses a repeated key, which the JSON library allows and could hide a right.
absl::StatusOr<Json> ParseStrictly(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  bool repeated = false;
  const auto watch = [&](int depth, Json::parse_event_t event,
                         const Json& value) {
    if (depth > kMaxDepth) return false;
    if (event == Json::parse_event_t::object_start) {
      keys.resize(depth + 1);
      keys.back().clear();
    }
    if (event == Json::parse_event_t::key) {
      repeated |= !keys.at(depth - 1).insert(value.get<std::string>()).second;
    }
    return true;
  };
  try {
    Json json = Json::parse(text, watch, /*allow_exceptions=*/true,
                            /*ignore_comments=*/true);
    if (repeated) return Invalid("an object has the same key twice");
    return json;
  } catch (const Json::parse_error& error) {
    return Invalid(
        "line {} is not valid JSON",
        1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'));
  } catch (const Json::exception&) {
    return Invalid("it is not valid JSON");
  }
}

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

absl::Status ReadRights(const Json& rights, Token& token) {
  if (!rights.is_object())
    return Invalid(R"("rights" must be like {{"team": "read"}})");
  for (const auto& [space, name] : rights.items()) {
    const std::string word =
        absl::AsciiStrToLower(std::string(Trim(TextOf(name))));
    const auto* found =
        std::find(kRightNames.begin() + 1, kRightNames.end(), word);
    if (found == kRightNames.end())
      return Invalid(R"(a right must be "read", "write" or "admin")");
    token.rights[space] = static_cast<Right>(found - kRightNames.begin());
  }
  return absl::OkStatus();
}

absl::StatusOr<Token> ReadToken(const Json& entry) {
  if (!entry.is_object()) return Invalid("it is not an object");
  Token token;
  for (const auto& [key, value] : entry.items()) {
    if (key == "name") {
      token.name = TextOf(value);
    } else if (key == "hash") {
      token.hash = Digest::Parse(TextOf(value)).value_or(Digest());
    } else if (key == "rights") {
      TK_RETURN_IF_ERROR(ReadRights(value, token));
    } else if (key != "expires") {
      return Invalid(
          R"(it has a key other than "name", "hash", "rights" and "expires")");
    } else if (!value.is_null()) {
      const absl::StatusOr<absl::Time> time = ParseTimestamp(TextOf(value));
      if (!time.ok())
        return Invalid(R"("expires" {})", MessageOf(time.status()));
      token.expires = *time;
    }
  }
  if (token.hash == Digest())
    return Invalid(R"("hash" must be "sha256:" and 64 hex digits)");
  return token;
}

absl::Status ValidateToken(const Token& token) {
  if (token.rights.empty()) return Invalid("it has no rights");
  for (const auto& [space, right] : token.rights) {
    if (space != kEveryNamespace) TK_RETURN_IF_ERROR(ValidateNamespace(space));
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view RightName(Right right) {
  return kRightNames.at(static_cast<size_t>(right));
}

Right Token::RightOn(std::string_view space) const {
  const auto on = [&](std::string_view key) {
    const auto found = rights.find(key);
    return found == rights.end() ? Right::kNone : found->second;
  };
  return std::max(on(space), on(kEveryNamespace));
}

std::string NewTokenSecret(std::string_view prefix) {
  return std::string(prefix) + ToHex(RandomBytes(kSecretBytes));
}

absl::Status ValidateTokens(const std::vector<Token>& tokens) {
  std::set<std::string_view> names;
  std::set<Digest> hashes;
  for (const Token& token : tokens) {
    if (token.name.empty() || token.name.size() > kMaxTokenNameBytes ||
        Printable(token.name) != token.name) {
      return Invalid("token {} needs a name of 1 to {} printable bytes",
                     names.size() + 1, kMaxTokenNameBytes);
    }
    if (!names.insert(token.name).second)
      return Invalid("two tokens are named {}", Quote(token.name));
    if (!hashes.insert(token.hash).second)
      return Invalid("token {} has the hash of another", Quote(token.name));
    TK_RETURN_IF_ERROR(About("token", token.name, ValidateToken(token)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Token>> ParseTokenFile(std::string_view text) {
  if (StartsLikeSecret(Trim(text))) {
    return Invalid(
        "it holds a client's secret, not the hashes that `tensorkeep token "
        "create` writes");
  }
  TK_ASSIGN_OR_RETURN(const Json json, ParseStrictly(text));
  if (!json.is_object() || json.size() != 1 || !json.begin()->is_array() ||
      json.begin().key() != "tokens") {
    return Invalid(R"(it must be like {{"tokens": [...]}})");
  }
  std::vector<Token> tokens;
  for (const Json& entry : json.front()) {
    absl::StatusOr<Token> token = ReadToken(entry);
    if (!token.ok())
      return Invalid("token {}: {}", tokens.size() + 1,
                     MessageOf(token.status()));
    tokens.push_back(*std::move(token));
  }
  TK_RETURN_IF_ERROR(ValidateTokens(tokens));
  return tokens;
}

std::string FormatTokenFile(const std::vector<Token>& tokens) {
  Json entries = Json::array();
  for (const Token& token : tokens) {
    Json entry = {{"name", token.name}, {"hash", token.hash.ToString()}};
    for (const auto& [space, right] : token.rights)
      entry["rights"][space] = RightName(right);
    if (token.expires != absl::InfiniteFuture()) {
      entry["expires"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", token.expires,
                                          absl::UTCTimeZone());
    }
    entries.push_back(std::move(entry));
  }
  return Json{{"tokens", std::move(entries)}}.dump(2) + '\n';
}

}  // namespace tensorkeep
