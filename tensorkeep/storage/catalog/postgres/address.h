// Where a PostgreSQL catalog is.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_ADDRESS_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_ADDRESS_H_

#include <string>
#include "absl/status/statusor.h"

namespace tensorkeep {

// A libpq URL, checked. No message ever shows more of it than `name`.
struct PostgresAddress {
  // kInvalidRequest.
  static absl::StatusOr<PostgresAddress> Parse(const std::string& url);

  std::string url;
  std::string name;  // "HOST/DATABASE".
  // What the database calls our sessions, unless the URL names them.
  std::string session_name;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_ADDRESS_H_
