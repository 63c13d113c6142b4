#include "tensorkeep/storage/catalog/postgres/address.h"

#include <libpq-fe.h>
#include <memory>
#include <string_view>
#include "tensorkeep/base/error.h"

namespace tensorkeep {

absl::StatusOr<PostgresAddress> PostgresAddress::Parse(const std::string& url) {
  absl::Status malformed = MakeError(
      Reason::kInvalidRequest,
      "the catalog's URL is not postgresql://USER:PASSWORD@HOST:PORT/DATABASE; "
      "in a password, write @ / ? and % as %40 %2F %3F and %25");
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    return malformed;
  }
  // libpq would take the end of such a password for a host or a database, and
  // print it.
  const std::string_view rest = std::string_view{url}.substr(url.find('/') + 2);
  const size_t at = rest.rfind('@');
  if (at != std::string_view::npos && rest.find_first_of("@/") < at) {
    return malformed;
  }
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (options == nullptr) return malformed;
  const auto value = [&](std::string_view keyword) -> std::string_view {
    for (const auto* option = options.get(); option->keyword != nullptr;
         ++option) {
      if (option->keyword == keyword && option->val != nullptr) {
        return option->val;
      }
    }
    return "";
  };
  return PostgresAddress{url,
                         fmt::format("{}/{}", value("host"), value("dbname"))};
}

}  // namespace tensorkeep
