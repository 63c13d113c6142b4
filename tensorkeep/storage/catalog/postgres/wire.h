// Statements, parameters and rows as PostgreSQL takes and gives them. Values
// travel in its binary form, so that bytes need no escaping, and text is never
// part of a statement.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_WIRE_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_WIRE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "tensorkeep/storage/catalog/transaction.h"

struct pg_result;

namespace tensorkeep {

// A statement of ours in PostgreSQL's words.
std::string ForOneRun(std::string_view sql);

// A statement that does many runs of `sql`, given an array for each of its
// `parameters`. A SELECT gains a last column, which counts the runs from 1.
// nullopt unless it is a SELECT, or an INSERT with VALUES.
std::optional<std::string> ForManyRuns(std::string_view sql, size_t parameters);

struct PostgresParameter {
  uint32_t type = 0;  // Its oid.
  std::string bytes;
};
using PostgresParameters = std::vector<PostgresParameter>;

PostgresParameters EncodeRun(SqlArgs args);
// For the statement that ForManyRuns gives.
PostgresParameters EncodeRuns(size_t runs, Transaction::Binder binder);

// It borrows `result`.
class PostgresRow final : public Row {
 public:
  PostgresRow(const pg_result* result, int row) : result_(result), row_(row) {}

  int64_t Int(int column) const override;
  std::string_view View(int column) const override;

 private:
  const pg_result* result_;
  int row_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_WIRE_H_
