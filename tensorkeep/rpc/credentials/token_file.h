// The file of tokens, which the CLI writes and the server reads. It holds only
// their hashes. All functions are pure, but for NewTokenSecret.

#ifndef TENSORKEEP_RPC_CREDENTIALS_TOKEN_FILE_H_
#define TENSORKEEP_RPC_CREDENTIALS_TOKEN_FILE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensorkeep/base/digest.h"

namespace tensorkeep {

// Each right includes those before it.
enum class Right : uint8_t { kNone, kRead, kWrite, kAdmin };

// "read", "write" or "admin"; "no" for kNone.
std::string_view RightName(Right right);

// Stands for every namespace, and for the server itself.
inline constexpr std::string_view kEveryNamespace = "*";

struct Token {
  std::string name;
  Digest hash;                                       // Of the secret.
  std::map<std::string, Right, std::less<>> rights;  // By namespace.
  absl::Time expires = absl::InfiniteFuture();

  // Returns the higher of its rights on `space` and on kEveryNamespace.
  Right RightOn(std::string_view space) const;
};

inline constexpr std::string_view kSecretPrefix = "tk_";
inline constexpr std::string_view kHubSecretPrefix = "hf_";

// One of those two, and 256 random bits. A secret that strong needs no slow
// hash.
std::string NewTokenSecret(std::string_view prefix);

inline bool StartsLikeSecret(std::string_view text) {
  return text.starts_with(kSecretPrefix) || text.starts_with(kHubSecretPrefix);
}

// kInvalidRequest or kInvalidName for a bad name or namespace, a token with no
// rights, or two with one name or secret.
absl::Status ValidateTokens(const std::vector<Token>& tokens);

// Parses and validates. An error never quotes what might be a secret.
absl::StatusOr<std::vector<Token>> ParseTokenFile(std::string_view text);

// `tokens` must be valid.
std::string FormatTokenFile(const std::vector<Token>& tokens);

}  // namespace tensorkeep

#endif  // TENSORKEEP_RPC_CREDENTIALS_TOKEN_FILE_H_
