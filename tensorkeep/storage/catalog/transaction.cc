#include "tensorkeep/storage/catalog/transaction.h"

namespace tensorkeep {

int64_t Transaction::NextId() { return AskForIds(1)->front(); }

void Transaction::Run(const char* sql, SqlArgs args) {
  SubmitOnce(sql, args, {});
}

Pending<int64_t> Transaction::AskToChange(const char* sql, SqlArgs args) {
  Pending<int64_t> changed(*this, 0);
  SubmitOnce(sql, args, changed.FromCount());
  return changed;
}

int64_t Transaction::Change(const char* sql, SqlArgs args) {
  return *AskToChange(sql, args);
}

int64_t Transaction::Each(const char* sql, SqlArgs args, Visitor visit) {
  int64_t count = 0;
  SubmitOnce(sql, args, {.row = [&](size_t, const Row& row) {
               visit(row);
               ++count;
             }});
  Wait();
  return count;
}

std::optional<int64_t> Transaction::Int(const char* sql, SqlArgs args) {
  return One<int64_t>(sql, args);
}

int64_t Transaction::IntOrZero(const char* sql, SqlArgs args) {
  return Int(sql, args).value_or(0);
}

std::optional<std::string> Transaction::Text(const char* sql, SqlArgs args) {
  return One<std::string>(sql, args);
}

bool Transaction::Exists(const char* sql, SqlArgs args) {
  return Each(sql, args, [](const Row&) {}) > 0;
}

std::vector<int64_t> Transaction::Ints(const char* sql, SqlArgs args) {
  return All<int64_t>(sql, args);
}

void Transaction::SubmitOnce(const char* sql, SqlArgs args, Receiver receiver) {
  Submit(
      sql, 1,
      [&](size_t, absl::FunctionRef<void(SqlArgs)> bind) { bind(args); },
      std::move(receiver));
}

}  // namespace tensorkeep
