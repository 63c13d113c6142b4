// A write takes an advisory lock for each name of its Lock, and then runs as
// READ COMMITTED, so it sees all that it waited for, and never conflicts with
// another namespace. Reads take a snapshot, and wait for nothing.

#include "tensorkeep/storage/catalog/postgres/catalog.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/turns.h"
#include "tensorkeep/storage/catalog/postgres/notifier.h"
#include "tensorkeep/storage/catalog/postgres/pool.h"
#include "tensorkeep/storage/catalog/postgres/upgrade.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxWritesFailedTogether = 1024;

void BeginWrite(PostgresConnection& db, const Lock& lock, Catalog::Sync sync) {
  db.Run("BEGIN ISOLATION LEVEL READ COMMITTED");
  db.Run(lock.all ? "LOCK tensorkeep_layout IN EXCLUSIVE MODE"
                  : "LOCK tensorkeep_layout IN ROW SHARE MODE");
  // In order of name, so that two writes cannot wait for each other.
  for (const std::string& name : lock.names) {
    db.Run("SELECT pg_advisory_xact_lock(?1)", {Checksum(name)});
  }
  if (sync == Catalog::Sync::kLazy)
    db.Run("SET LOCAL synchronous_commit = off");
}

class PostgresCatalog final : public Catalog {
 public:
  PostgresCatalog(PostgresAddress address, PostgresOptions options,
                  std::shared_ptr<EngineCounters> counters)
      : address_(std::move(address)),
        options_(std::move(options)),
        counters_(std::move(counters)),
        readers_(address_, std::max(1, options_.connections / 2)),
        writers_(address_, std::max(1, options_.connections / 2)),
        notifier_(address_, feed(), *counters_) {}

  absl::Status Read(Body body) override {
    for (RetryTimer retries(options_.retry_timeout);;) {
      ++counters_->catalog_reads;
      const Outcome outcome = Attempt(readers_, [&](PostgresConnection& db) {
        db.Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        Outcome read{RunBody(db, body)};
        db.Wait();
        return read;
      });
      if (outcome.trouble != Trouble::kLost || !retries.Wait())
        return outcome.status;
    }
  }

  absl::Status Write(const Lock& lock, Body body, Sync sync) override {
    TK_RETURN_IF_ERROR(damage().status());
    for (RetryTimer retries(options_.retry_timeout);;) {
      const Outcome outcome = WriteInTurn(lock, body, sync);
      if (outcome.trouble == Trouble::kConflict && !lock.all) {
        ++counters_->catalog_conflicts;
        return Write(Lock::All(), body, sync);
      }
      if (outcome.trouble != Trouble::kLost) return outcome.status;
      if (outcome.stage == Stage::kCommit) {
        return Error(Reason::kInterrupted,
                     "{}; the write may have been made: repeat it with the "
                     "same idempotency key",
                     MessageOf(outcome.status));
      }
      if (!retries.Wait()) return outcome.status;
    }
  }

  bool shared() const override { return true; }

  // The lock is its session's, so it ends with the replica, however that ends.
  absl::StatusOr<std::shared_ptr<void>> TryClaim(Duty duty) override {
    TK_ASSIGN_OR_RETURN(auto session, PostgresConnection::Open(address_));
    const bool ours =
        session->Int("SELECT pg_try_advisory_lock(?1)::int",
                     {kAdvisoryLocks + static_cast<int64_t>(duty)}) == 1;
    TK_RETURN_IF_ERROR(session->TakeError());
    if (!ours) return nullptr;
    // Closing alone would free it only a moment later.
    return std::shared_ptr<PostgresConnection>(
        session.release(), [](PostgresConnection* holder) {
          std::unique_ptr<PostgresConnection>(holder)->Script("DISCARD ALL");
        });
  }

 private:
  using Trouble = PostgresConnection::Trouble;

  enum class Stage : uint8_t { kConnect, kBody, kCommit };

  struct Outcome {
    absl::Status status;
    Stage stage = Stage::kBody;  // The last that was reached.
    Trouble trouble = Trouble::kNone;
  };

  // The writes of one namespace queue here, and not in the database, where they
  // would take every connection from the other namespaces.
  Outcome WriteInTurn(const Lock& lock, Body body, Sync sync) {
    if (lock.names.size() != 1) return TryWrite(lock, body, sync);
    Outcome outcome;
    turns_.Take(*lock.names.begin(), outcome,
                [&](std::span<Outcome* const> waiting) -> size_t {
                  outcome = TryWrite(lock, body, sync);
                  if (outcome.stage != Stage::kConnect) return 1;
                  // Each would otherwise wait out a timeout of its own, one
                  // after another.
                  for (Outcome* other : waiting.subspan(1)) *other = outcome;
                  return waiting.size();
                });
    return outcome;
  }

  Outcome TryWrite(const Lock& lock, Body body, Sync sync) {
    ++counters_->catalog_writes;
    return Attempt(writers_, [&](PostgresConnection& db) -> Outcome {
      BeginWrite(db, lock, sync);
      const absl::Status status = RunBody(db, body);
      if (!status.ok() || db.trouble() != Trouble::kNone) return {status};
      Commit(db, sync);
      return {status, Stage::kCommit};
    });
  }

  absl::Status RunBody(PostgresConnection& db, Body body) const {
    std::optional<Micros> time;
    if (options_.clock) time = absl::ToUnixMicros(options_.clock());
    db.Enter(options_.migrations.size(), time);
    db.announced.clear();
    absl::Status status = body(db);
    db.Entered();
    return status;
  }

  void Commit(PostgresConnection& db, Sync sync) {
    const absl::Time start = absl::Now();
    db.Commit();
    if (db.trouble() != Trouble::kNone) return;
    if (sync == Sync::kDurable && options_.on_sync)
      options_.on_sync(absl::Now() - start);
    for (const std::string& model : db.announced) {
      feed().Publish(model);
      notifier_.Send(model);
    }
  }

  Outcome Attempt(PostgresPool& pool,
                  absl::FunctionRef<Outcome(PostgresConnection&)> transact) {
    Outcome outcome;
    if (const auto loan = pool.Borrow(); loan.ok()) {
      PostgresConnection& db = **loan;
      outcome = transact(db);
      db.Rollback();
      outcome.trouble = db.trouble();
      if (outcome.trouble != Trouble::kNone) outcome.status = db.TakeError();
      counters_->catalog_statements += std::exchange(db.round_trips, 0);
    } else {
      const bool lost = ReasonOf(loan.status()) == Reason::kInterrupted;
      outcome = {loan.status(), Stage::kConnect,
                 lost ? Trouble::kLost : Trouble::kFinal};
    }
    if (outcome.trouble == Trouble::kLost) ++counters_->catalog_disconnects;
    if (outcome.trouble == Trouble::kFinal &&
        ReasonOf(outcome.status) == Reason::kDamagedData)
      damage().Set(outcome.status);
    return outcome;
  }

  const PostgresAddress address_;
  const PostgresOptions options_;
  const std::shared_ptr<EngineCounters> counters_;

  // Apart, so that writes in a queue never hold up a read.
  PostgresPool readers_;
  PostgresPool writers_;

  Turns<Outcome> turns_{kMaxWritesFailedTogether};
  PostgresNotifier notifier_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenPostgresCatalog(
    PostgresOptions options, std::shared_ptr<EngineCounters> counters) {
  TK_ASSIGN_OR_RETURN(PostgresAddress address,
                      PostgresAddress::Parse(options.url));
  address.session_name = SessionName(options.migrations.size());
  TK_ASSIGN_OR_RETURN(const auto db, PostgresConnection::Open(address));
  TK_RETURN_IF_ERROR(UpgradePostgres(*db, address.name, options));
  return std::make_unique<PostgresCatalog>(
      std::move(address), std::move(options), std::move(counters));
}

}  // namespace tensorkeep
