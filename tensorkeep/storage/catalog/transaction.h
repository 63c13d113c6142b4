// Running statements within a transaction.
//
// Statements are string literals with parameters ?1, ?2, in the SQL that SQLite
// and PostgreSQL share, with the function next_id(). They all stand in tables/.
// A planner may turn a join round, and read a whole table. So where a query
// follows each row to another, it uses a subquery or a LEFT JOIN.
//
// The engine may be across a network, so statements are queued, and all that is
// queued is sent when a result is first needed. To save round trips, run one
// statement for many items, and Ask for several results before using any.

#ifndef TENSORKEEP_STORAGE_CATALOG_TRANSACTION_H_
#define TENSORKEEP_STORAGE_CATALOG_TRANSACTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>
#include "absl/functional/function_ref.h"
#include "tensorkeep/storage/catalog/values.h"

namespace tensorkeep {

template <typename T>
class Pending;

// For RunForEach and its kin, where the item itself is the one parameter.
struct OneArg {
  template <typename T>
  auto operator()(const T& item) const {
    return std::tie(item);
  }
};

// Statements take effect in order. After one fails, the rest do nothing and
// find no rows, and the transaction ends with that first error whatever its
// body returns. No callback may use the transaction.
class Transaction {
 public:
  using Visitor = absl::FunctionRef<void(const Row&)>;

  // Where the results of a statement go. Either may be empty.
  struct Receiver {
    // For a SELECT, `run` says which run of the statement gave the row.
    std::function<void(size_t run, const Row&)> row;
    // Told how many rows all the runs changed, unless one fails.
    std::function<void(int64_t changed)> end;
  };
  // Passes the parameters of one run to `bind`.
  using Binder = absl::FunctionRef<void(size_t run,
                                        absl::FunctionRef<void(SqlArgs)> bind)>;

  // Queues `sql`, to run `runs` times. Two runs of an INSERT must not update
  // the same row.
  virtual void Submit(const char* sql, size_t runs, Binder binder,
                      Receiver receiver) = 0;
  // Returns once all that is queued has run.
  virtual void Wait() = 0;

  // Writes only: rising, positive numbers that no committed transaction has
  // had. next_id() gives them too.
  virtual Pending<std::vector<int64_t>> AskForIds(size_t count) = 0;
  int64_t NextId();
  // Makes all later ids higher than `id`.
  virtual void SkipIdsTo(int64_t id) = 0;

  // The catalog's clock, fixed for the transaction. It is the first result to
  // arrive, so it comes free after any other.
  virtual Micros now() = 0;

  // Has the model published on the catalog's feed, once this has committed.
  virtual void Announce(std::string_view model) = 0;

  // Statements that are only queued.

  void Run(const char* sql, SqlArgs args = {});
  // Here and below, `args_of` gives an item's parameters as a std::tuple.
  template <typename Items, typename ArgsOf>
  void RunForEach(const char* sql, const Items& items, const ArgsOf& args_of,
                  Receiver receiver = {});

  // Statements that are queued, and whose results can be waited for.

  // The number of rows changed.
  Pending<int64_t> AskToChange(const char* sql, SqlArgs args);
  template <typename Items, typename ArgsOf>
  Pending<int64_t> AskToChangeEach(const char* sql, const Items& items,
                                   const ArgsOf& args_of);
  // For a query that gives at most one row, which RowAs reads.
  template <typename T>
  Pending<std::optional<T>> Ask(const char* sql, SqlArgs args = {});
  template <typename T, typename Items, typename ArgsOf>
  Pending<std::vector<std::optional<T>>> AskForEach(const char* sql,
                                                    const Items& items,
                                                    const ArgsOf& args_of);

  // Statements that wait for their results.

  // Returns the number of rows changed.
  int64_t Change(const char* sql, SqlArgs args = {});
  // Returns the number of rows visited.
  int64_t Each(const char* sql, SqlArgs args, Visitor visit);

  // These read a query that gives at most one row.
  template <typename T>
  std::optional<T> One(const char* sql, SqlArgs args = {}) {
    std::optional<T> found;
    Each(sql, args, [&](const Row& row) { found = RowAs<T>(row); });
    return found;
  }
  std::optional<int64_t> Int(const char* sql, SqlArgs args = {});
  int64_t IntOrZero(const char* sql, SqlArgs args = {});
  std::optional<std::string> Text(const char* sql, SqlArgs args = {});
  bool Exists(const char* sql, SqlArgs args = {});

  template <typename T>
  std::vector<T> All(const char* sql, SqlArgs args = {}) {
    std::vector<T> found;
    Each(sql, args, [&](const Row& row) { found.push_back(RowAs<T>(row)); });
    return found;
  }
  // The first column of every row.
  std::vector<int64_t> Ints(const char* sql, SqlArgs args = {});

 protected:
  ~Transaction() = default;

  void SubmitOnce(const char* sql, SqlArgs args, Receiver receiver);
};

// A result that may not have arrived yet. It must not outlive its transaction.
template <typename T>
class Pending {
 public:
  // A result that is here already.
  explicit Pending(T value) : state_(new State{std::move(value), true}) {}
  // `value` is also the result if the statement fails.
  Pending(Transaction& txn, T value)
      : txn_(&txn), state_(new State{std::move(value)}) {}

  // These wait for it.
  T& operator*() const {
    if (!state_->arrived) txn_->Wait();
    return state_->value;
  }
  T* operator->() const { return &**this; }

  // For its statement: calls `take(T&, run, row)` for each row.
  template <typename Take>
  Transaction::Receiver FromRows(Take take) const {
    return {[state = state_, take](size_t run, const Row& row) {
              take(state->value, run, row);
            },
            [state = state_](int64_t) { state->arrived = true; }};
  }
  // For its statement, if the result is the number of rows changed.
  Transaction::Receiver FromCount() const {
    return {.end = [state = state_](int64_t count) { *state = {count, true}; }};
  }

 private:
  struct State {
    T value;
    bool arrived = false;
  };

  Transaction* txn_ = nullptr;
  // Shared with the receiver, which may outlive this.
  std::shared_ptr<State> state_;
};

template <typename Items, typename ArgsOf>
void Transaction::RunForEach(const char* sql, const Items& items,
                             const ArgsOf& args_of, Receiver receiver) {
  if (std::empty(items)) {
    if (receiver.end) receiver.end(0);
    return;
  }
  const auto binder = [&](size_t run, absl::FunctionRef<void(SqlArgs)> bind) {
    std::apply([&](const auto&... args) { bind({SqlValue(args)...}); },
               args_of(items[run]));
  };
  Submit(sql, std::size(items), binder, std::move(receiver));
}

template <typename Items, typename ArgsOf>
Pending<int64_t> Transaction::AskToChangeEach(const char* sql,
                                              const Items& items,
                                              const ArgsOf& args_of) {
  Pending<int64_t> changed(*this, 0);
  RunForEach(sql, items, args_of, changed.FromCount());
  return changed;
}

template <typename T>
Pending<std::optional<T>> Transaction::Ask(const char* sql, SqlArgs args) {
  Pending<std::optional<T>> found(*this, std::nullopt);
  SubmitOnce(sql, args, found.FromRows([](auto& value, size_t, const Row& row) {
    value = RowAs<T>(row);
  }));
  return found;
}

template <typename T, typename Items, typename ArgsOf>
Pending<std::vector<std::optional<T>>> Transaction::AskForEach(
    const char* sql, const Items& items, const ArgsOf& args_of) {
  using Results = std::vector<std::optional<T>>;
  Pending<Results> found(*this, Results(std::size(items)));
  RunForEach(sql, items, args_of,
             found.FromRows([](Results& all, size_t run, const Row& row) {
               all[run] = RowAs<T>(row);
             }));
  return found;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TRANSACTION_H_
