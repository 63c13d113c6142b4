// `tensorkeep token`. It works on the server's file, and calls no server.

#include <algorithm>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"
#include "tensorkeep/client/cli/file_edit.h"
#include "tensorkeep/client/cli/json.h"
#include "tensorkeep/client/cli/words.h"
#include "tensorkeep/rpc/credentials/token_file.h"

namespace tensorkeep::cli {
namespace {

std::optional<absl::Time> ExpiryOf(const Token& token) {
  if (token.expires == absl::InfiniteFuture()) return std::nullopt;
  return token.expires;
}

Json TokenJson(const Token& token) {
  Json rights = Json::object();
  for (const auto& [space, right] : token.rights)
    rights[space] = RightName(right);
  return {{"name", token.name},
          {"rights", rights},
          {"expire_time", JsonOf(ExpiryOf(token))}};
}

std::string TokensText(const std::vector<Token>& tokens) {
  Table table({"TOKEN", "RIGHTS", "EXPIRES"});
  for (const Token& token : tokens) {
    std::vector<std::string> rights;
    rights.reserve(token.rights.size());
    for (const auto& [space, right] : token.rights) {
      rights.push_back(fmt::format("{} {}", RightName(right), space));
    }
    table.Add({token.name, Join(rights, ", "),
               ExpiryOf(token) ? TimeText(token.expires) : "never",
               token.expires <= absl::Now() ? "(expired)" : ""});
  }
  return table.ToString();
}

absl::Status CheckFileIsNamed(const Arguments& args) {
  if (!args.tokens_file.empty()) return absl::OkStatus();
  return Error(
      Reason::kInvalidRequest,
      "name the server's file of tokens with --file or TENSORKEEP_TOKENS");
}

// An empty file is valid: it was made in advance, to set its owner and mode.
absl::StatusOr<std::vector<Token>> TokensIn(const Arguments& args,
                                            std::string_view text) {
  if (Trim(text).empty()) return std::vector<Token>();
  return About("file", args.tokens_file, ParseTokenFile(text));
}

// The comments of valid JSON, a line each.
std::string CommentsIn(std::string_view text) {
  std::string comments;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (text[at] == '\\') ++at;
    if (in_string || text[at] != '/') continue;
    const size_t end =
        text[at + 1] == '*'
            ? text.find("*/", at + 2) + 2
            : std::min(text.size(), text.find_first_of("\r\n", at));
    comments.append(text.substr(at, end - at)).push_back('\n');
    at = end - 1;
  }
  return comments;
}

// `change` takes the file's tokens, and returns a status.
template <typename Change>
absl::Status ChangeTokens(const Arguments& args, const Change& change) {
  TK_RETURN_IF_ERROR(CheckFileIsNamed(args));
  return EditFile(args.tokens_file,
                  [&](const std::string& text) -> absl::StatusOr<std::string> {
                    TK_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                                        TokensIn(args, text));
                    TK_RETURN_IF_ERROR(change(tokens));
                    TK_RETURN_IF_ERROR(ValidateTokens(tokens));
                    return CommentsIn(text) + FormatTokenFile(tokens);
                  });
}

}  // namespace

absl::Status CreateToken(Context& context) {
  const Arguments& args = context.args;
  const std::string secret =
      NewTokenSecret(args.hf_shape ? kHubSecretPrefix : kSecretPrefix);
  Token token{.name = args.name, .hash = Digest::Of(secret)};
  // Rights are applied in rising order, so that the highest one wins.
  for (const std::string& space : args.read) token.rights[space] = Right::kRead;
  for (const std::string& space : args.write)
    token.rights[space] = Right::kWrite;
  for (const std::string& space : args.admin)
    token.rights[space] = Right::kAdmin;
  if (token.rights.empty()) {
    return Error(
        Reason::kInvalidRequest,
        "a token needs --read, --write or --admin, with a namespace or '*'");
  }
  if (args.ttl) {  // Rounded up to a whole second, for those who read the file.
    token.expires =
        absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now() + *args.ttl) + 1);
  }

  TK_RETURN_IF_ERROR(ChangeTokens(args, [&](std::vector<Token>& tokens) {
    if (std::ranges::count(tokens, token.name, &Token::name) != 0) {
      return Error(
          Reason::kInvalidRequest,
          "{} already has a token {}; revoke it, or choose another name",
          Quote(args.tokens_file), Quote(token.name));
    }
    tokens.push_back(token);
    return absl::OkStatus();
  }));
  Json json = TokenJson(token);
  json["secret"] = secret;
  const absl::Status printed = context.Print(Line(secret), json);
  if (printed.ok()) return absl::OkStatus();
  return Error(ReasonOf(printed), "{}; the secret is lost, so revoke token {}",
               MessageOf(printed), Quote(token.name));
}

absl::Status ListTokens(Context& context) {
  const Arguments& args = context.args;
  TK_RETURN_IF_ERROR(CheckFileIsNamed(args));
  TK_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(args.tokens_file));
  TK_ASSIGN_OR_RETURN(const std::vector<Token> tokens, TokensIn(args, text));
  Json list = Json::array();
  for (const Token& token : tokens) list.push_back(TokenJson(token));
  return context.Print(TokensText(tokens), {{"tokens", list}});
}

absl::Status RevokeToken(Context& context) {
  const Arguments& args = context.args;
  TK_RETURN_IF_ERROR(ChangeTokens(args, [&](std::vector<Token>& tokens) {
    const auto found = std::ranges::find(tokens, args.name, &Token::name);
    if (found == tokens.end()) {
      return Error(Reason::kInvalidRequest, "there is no token {} in {}",
                   Quote(args.name), Quote(args.tokens_file));
    }
    tokens.erase(found);
    return absl::OkStatus();
  }));
  return context.Print(Line("revoked token " + args.name),
                       {{"revoked", args.name}});
}

}  // namespace tensorkeep::cli
