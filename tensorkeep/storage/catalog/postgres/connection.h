// One session with PostgreSQL.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_CONNECTION_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_CONNECTION_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/storage/catalog/postgres/address.h"
#include "tensorkeep/storage/catalog/postgres/wire.h"
#include "tensorkeep/storage/catalog/transaction.h"
#include "tensorkeep/tensor/reason.h"

struct pg_conn;

namespace tensorkeep {

// What is queued goes out as one pipeline, in one round trip. Not thread-safe.
// Like a Transaction, it does nothing after an error, until that is taken.
class PostgresConnection final : public Transaction {
 public:
  enum class Trouble : uint8_t {
    kNone,
    kConflict,  // It may pass if no other transaction runs beside it.
    kLost,      // The session is over, or is no longer the primary's.
    kFinal,
  };

  // kInterrupted if the database cannot be reached, or refuses.
  static absl::StatusOr<std::unique_ptr<PostgresConnection>> Open(
      const PostgresAddress& address);

  void Submit(const char* sql, size_t runs, Binder binder,
              Receiver receiver) override;
  void Wait() override;
  Pending<std::vector<int64_t>> AskForIds(size_t count) override;
  void SkipIdsTo(int64_t id) override;
  Micros now() override;
  void Announce(std::string_view model) override { announced.emplace(model); }

  // Call it after the statements that begin a transaction. It asks for the
  // time, unless that is given, and fails the transaction with kStoreMismatch
  // if the catalog no longer has `format`.
  void Enter(size_t format, std::optional<Micros> time);
  // Waits until that is known, and returns whether all is well so far.
  bool Entered();

  // Statements with no parameters, in a round trip of their own. Returns the
  // first number that the last one gives, or 0.
  int64_t Script(const std::string& sql);

  // kLost unless it is as durable as the database was asked to make it.
  void Commit();
  // Drops what is queued, and ends the transaction, if one is open, whatever
  // has gone wrong in it. It does not wait for the answer.
  void Rollback();

  Trouble trouble() const { return trouble_; }
  // Waits for what is queued.
  absl::Status TakeError();
  // Whether it can begin another transaction, for all that is known.
  bool reusable() const { return !lost_; }

  // For a session that listens: the payloads that other sessions have sent
  // since the last call. There are more when socket() turns readable.
  std::vector<std::string> TakeNotifications();
  int socket() const;

  uint64_t round_trips = 0;
  absl::flat_hash_set<std::string> announced;

 private:
  struct Close {
    void operator()(pg_conn* session) const;
    void operator()(pg_result* result) const;
  };
  using Result = std::unique_ptr<pg_result, Close>;

  // The address of a literal, and whether it is in the form for many runs.
  using StatementKey = std::pair<const char*, bool>;

  struct Call {
    StatementKey statement;
    PostgresParameters parameters;
    Receiver receiver;
    bool prepares = false;  // Whether it is the statement's first use.
  };

  PostgresConnection(pg_conn* session, std::string name)
      : session_(session), name_(std::move(name)) {}

  void SubmitOneByOne(const char* sql, size_t runs, Binder binder,
                      const Receiver& receiver);
  void Enqueue(Call call);
  void Send(Call& call);
  void Receive(const Call& call);
  // These two read one statement's results, and the end of a pipeline.
  bool ReadResults(absl::FunctionRef<void(pg_result*)> take);
  void ReadSync();
  void FinishRollback();
  void CheckStillPrimary();

  bool Check(const pg_result* result);
  void Fail(Trouble trouble, Reason reason, std::string_view message);
  static void OnNotice(void* self, const pg_result* notice);

  const std::unique_ptr<pg_conn, Close> session_;
  const std::string name_;

  std::deque<Call> queue_;
  size_t queued_bytes_ = 0;
  bool rolling_back_ = false;  // The answer to a ROLLBACK is still unread.

  absl::flat_hash_map<StatementKey, std::string> statements_;  // Their names.
  uint64_t statements_named_ = 0;
  int64_t layout_oid_ = 0;  // When those were prepared.

  bool entering_ = false;
  Micros time_ = 0;

  Trouble trouble_ = Trouble::kNone;
  bool lost_ = false;
  bool committing_ = false;
  absl::Status error_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_CONNECTION_H_
