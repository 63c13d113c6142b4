#include "tensorkeep/storage/catalog/postgres/connection.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <vector>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

using Trouble = PostgresConnection::Trouble;

constexpr int kBinaryFormat = 1;

// A queue that grows past this is sent, so that it holds little memory.
constexpr size_t kMaxPipelineBytes = 4 << 20;

// - A plan that reads a whole table or index, as a hash or merge join does,
//   would be kept long after the table had ceased to be small.
// - Statistics do not show that one model has most of the rows. So the index
//   that gives a query's order is always taken, however few rows it expects.
// - A replica that hangs inside a transaction, or vanishes, loses its locks.
// - A commit may only warn that no standby has it.
// - The database's own choice of standbys to wait for is kept.
constexpr const char* kSessionSettings = R"sql(
SET search_path = tensorkeep;
SET enable_seqscan = off;
  SET enable_hashjoin = off;
  SET enable_mergejoin = off;
  SET enable_material = off;
  SET enable_bitmapscan = off;
  SET enable_sort = off;
SET jit = off;
SET client_min_messages = warning;
SET plan_cache_mode = force_generic_plan;
SET idle_in_transaction_session_timeout = '20s';
SET tcp_user_timeout = 20000;
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false)
  WHERE current_setting('synchronous_commit') = 'off';
SELECT (current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII'))::int
)sql";

int64_t DecimalOrZero(std::string_view text) {
  int64_t value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

// libpq writes a line for each address that it tried, and indented advice.
std::string OneLine(std::string_view message) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(Trim(message), '\n')) {
    if (!line.starts_with('\t')) lines.push_back(Printable(line));
  }
  return Join(lines, "; ");
}

// The codes are those of the manual's appendix, "PostgreSQL Error Codes".
Trouble TroubleOf(std::string_view code) {
  // No code is libpq's own failure. 25P03 and 25P04 end a transaction that is
  // idle or long, and 0A000 one whose tables were replaced after it began.
  if (code.empty() || code.starts_with("08") || code.starts_with("57P") ||
      code == "25P03" || code == "25P04" || code == "0A000") {
    return Trouble::kLost;
  }
  // A deadlock, a wait for a lock, a race to insert, no room for more locks.
  const bool conflict = code.starts_with("40") || code == "55P03" ||
                        code == "23505" || code == "53200";
  return conflict ? Trouble::kConflict : Trouble::kFinal;
}

Reason ReasonOfSqlState(std::string_view code) {
  if (code == "53100") return Reason::kDiskFull;
  if (code == "XX001" || code == "XX002") return Reason::kDamagedData;
  if (code == "22021") return Reason::kInvalidRequest;  // NUL in text.
  return Reason::kIoError;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PostgresConnection>> PostgresConnection::Open(
    const PostgresAddress& address) {
  // The URL overrides what comes before it.
  const std::array<std::pair<const char*, const char*>, 8> settings = {{
      {"fallback_application_name", address.session_name.c_str()},
      {"target_session_attrs", "read-write"},
      {"connect_timeout", "5"},
      {"keepalives_idle", "5"},
      {"keepalives_interval", "2"},
      {"tcp_user_timeout", "10000"},
      {"dbname", address.url.c_str()},
      {"client_encoding", "UTF8"},
  }};
  std::array<const char*, settings.size() + 1> keywords{};
  std::array<const char*, settings.size() + 1> values{};
  for (size_t i = 0; i < settings.size(); ++i) {
    std::tie(keywords[i], values[i]) = settings[i];
  }
  PGconn* const session =
      PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1);
  std::unique_ptr<PostgresConnection> connection(
      new PostgresConnection(session, address.name));
  if (PQstatus(session) != CONNECTION_OK) {
    return Error(Reason::kInterrupted, "cannot reach catalog {}: {}",
                 Quote(address.name), OneLine(PQerrorMessage(session)));
  }
  PQsetNoticeReceiver(session, OnNotice, connection.get());
  const bool holds_any_name = connection->Script(kSessionSettings) != 0;
  TK_RETURN_IF_ERROR(connection->TakeError());
  if (!holds_any_name) {
    return Error(Reason::kStoreMismatch,
                 "catalog {} must be a database with ENCODING 'UTF8'",
                 Quote(address.name));
  }
  return connection;
}

void PostgresConnection::Submit(const char* sql, size_t runs, Binder binder,
                                Receiver receiver) {
  if (!error_.ok()) return;
  if (runs == 1) {
    return binder(0, [&](SqlArgs args) {
      Enqueue({{sql, false}, EncodeRun(args), std::move(receiver)});
    });
  }
  const StatementKey many(sql, true);
  if (!statements_.contains(many) && !ForManyRuns(sql, 1))
    return SubmitOneByOne(sql, runs, binder, receiver);
  Enqueue({many, EncodeRuns(runs, binder), std::move(receiver)});
}

void PostgresConnection::SubmitOneByOne(const char* sql, size_t runs,
                                        Binder binder,
                                        const Receiver& receiver) {
  const auto total = std::make_shared<int64_t>(0);
  for (size_t run = 0; run < runs && error_.ok(); ++run) {
    Receiver one{.row = receiver.row};
    if (receiver.end) {
      one.end = [total, end = receiver.end,
                 last = run + 1 == runs](int64_t changed) {
        *total += changed;
        if (last) end(*total);
      };
    }
    binder(run, [&](SqlArgs args) {
      Enqueue({{sql, false}, EncodeRun(args), std::move(one)});
    });
  }
}

void PostgresConnection::Enqueue(Call call) {
  queued_bytes_ += sizeof call;
  for (const PostgresParameter& parameter : call.parameters)
    queued_bytes_ += parameter.bytes.size();
  queue_.push_back(std::move(call));
  if (queued_bytes_ > kMaxPipelineBytes) Wait();
}

// Nothing is sent before this. PostgreSQL times out only a transaction that it
// has answered, so half a pipeline from a hung replica would keep its locks.
void PostgresConnection::Wait() {
  std::deque<Call> calls = std::exchange(queue_, {});
  queued_bytes_ = 0;
  if (calls.empty() || !error_.ok()) return;
  ++round_trips;
  PQenterPipelineMode(session_.get());
  for (Call& call : calls) Send(call);
  if (PQpipelineSync(session_.get()) == 0) Check(nullptr);
  FinishRollback();
  for (const Call& call : calls) Receive(call);
  ReadSync();
  CheckStillPrimary();
}

void PostgresConnection::Send(Call& call) {
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const PostgresParameter& parameter : call.parameters) {
    types.push_back(parameter.type);
    values.push_back(parameter.bytes.data());
    lengths.push_back(static_cast<int>(parameter.bytes.size()));
  }
  const std::vector<int> formats(types.size(), kBinaryFormat);
  const int count = static_cast<int>(types.size());

  std::string& name = statements_[call.statement];
  call.prepares = name.empty();
  if (call.prepares) {
    name = fmt::format("s{}", ++statements_named_);
    const auto [sql, many] = call.statement;
    const std::string text = many ? *ForManyRuns(sql, count) : ForOneRun(sql);
    if (PQsendPrepare(session_.get(), name.c_str(), text.c_str(), count,
                      types.data()) == 0)
      Check(nullptr);
  }
  if (PQsendQueryPrepared(session_.get(), name.c_str(), count, values.data(),
                          lengths.data(), formats.data(), kBinaryFormat) == 0)
    Check(nullptr);
}

void PostgresConnection::Receive(const Call& call) {
  if (call.prepares && !ReadResults([](pg_result*) {}))
    statements_.erase(call.statement);
  const Receiver& receiver = call.receiver;
  // Or a scan would be held whole.
  if (receiver.row) PQsetSingleRowMode(session_.get());
  const bool counts_runs =
      call.statement.second &&
      std::string_view{call.statement.first}.starts_with("SELECT");
  int64_t changed = 0;
  ReadResults([&](pg_result* result) {
    for (int i = 0; i < PQntuples(result) && receiver.row && error_.ok(); ++i) {
      const PostgresRow row(result, i);
      receiver.row(counts_runs ? row.Int(PQnfields(result) - 1) - 1 : 0, row);
    }
    changed = DecimalOrZero(PQcmdTuples(result));
  });
  if (receiver.end && error_.ok()) receiver.end(changed);
}

bool PostgresConnection::ReadResults(absl::FunctionRef<void(pg_result*)> take) {
  bool succeeded = false;
  while (!lost_) {
    const Result result(PQgetResult(session_.get()));
    if (result == nullptr) break;
    // The statements after a failure are passed over, and say so.
    succeeded = PQresultStatus(result.get()) != PGRES_PIPELINE_ABORTED &&
                Check(result.get());
    if (succeeded) take(result.get());
  }
  return succeeded;
}

void PostgresConnection::ReadSync() {
  if (lost_) return;
  const Result result(PQgetResult(session_.get()));
  if (PQresultStatus(result.get()) != PGRES_PIPELINE_SYNC) Check(nullptr);
}

void PostgresConnection::FinishRollback() {
  if (!std::exchange(rolling_back_, false)) return;
  ReadResults([](pg_result*) {});
  ReadSync();
}

// How a primary is fenced, or demoted, while it goes on running.
void PostgresConnection::CheckStillPrimary() {
  const char* const demoted =
      PQparameterStatus(session_.get(), "default_transaction_read_only");
  if (demoted == nullptr || std::string_view{demoted} != "on") return;
  error_ = absl::OkStatus();  // A write that it refused can be made elsewhere.
  Fail(Trouble::kLost, Reason::kInterrupted, "it has become read-only");
}

Pending<std::vector<int64_t>> PostgresConnection::AskForIds(size_t count) {
  using Ids = std::vector<int64_t>;
  if (count == 0) return Pending(Ids());
  Pending<Ids> ids(*this, Ids(count));
  SubmitOnce("SELECT n, next_id() FROM generate_series(1, ?1) AS n", {count},
             ids.FromRows([](Ids& all, size_t, const Row& row) {
               all[row.Int(0) - 1] = row.Int(1);
             }));
  return ids;
}

void PostgresConnection::SkipIdsTo(int64_t id) {
  Run("SELECT setval('ids', ?1) FROM ids WHERE last_value <= ?1", {id});
}

Micros PostgresConnection::now() {
  Entered();
  return time_;
}

void PostgresConnection::Enter(size_t format, std::optional<Micros> time) {
  entering_ = true;
  const auto take = [this, format, time](size_t, const Row& row) {
    time_ = time.value_or(row.Int(0));
    if (row.Uint(1) != format) {
      return Fail(
          Trouble::kFinal, Reason::kStoreMismatch,
          fmt::format("it no longer has format {}: it was upgraded or "
                      "restored. Restart this server, with the newest release",
                      format));
    }
    // A restore replaces every table and type, and PostgreSQL then refuses the
    // statements that were prepared for the old ones.
    if (const int64_t old = std::exchange(layout_oid_, row.Int(2));
        old != 0 && old != layout_oid_) {
      Fail(Trouble::kLost, Reason::kInterrupted, "its tables were replaced");
    }
  };
  SubmitOnce(
      "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, "
      "max(version), max(tableoid::bigint) FROM tensorkeep_layout",
      {}, {take, [this](int64_t) { entering_ = false; }});
}

bool PostgresConnection::Entered() {
  if (entering_) Wait();
  return error_.ok();
}

int64_t PostgresConnection::Script(const std::string& sql) {
  Wait();
  FinishRollback();
  if (!error_.ok()) return 0;
  ++round_trips;
  PQexitPipelineMode(session_.get());
  const Result result(PQexec(session_.get(), sql.c_str()));
  Check(result.get());
  CheckStillPrimary();
  if (!error_.ok() || PQntuples(result.get()) == 0) return 0;
  return DecimalOrZero(PQgetvalue(result.get(), 0, 0));
}

void PostgresConnection::Commit() {
  Run("COMMIT");
  committing_ = true;
  Wait();
  committing_ = false;
}

void PostgresConnection::Rollback() {
  queue_.clear();
  queued_bytes_ = 0;
  pg_conn* const session = session_.get();
  if (lost_ || rolling_back_ || PQtransactionStatus(session) == PQTRANS_IDLE)
    return;
  rolling_back_ = true;
  lost_ = PQenterPipelineMode(session) == 0 ||
          PQsendQueryParams(session, "ROLLBACK", 0, nullptr, nullptr, nullptr,
                            nullptr, 0) == 0 ||
          PQpipelineSync(session) == 0;
}

absl::Status PostgresConnection::TakeError() {
  Wait();
  trouble_ = Trouble::kNone;
  return std::exchange(error_, absl::OkStatus());
}

std::vector<std::string> PostgresConnection::TakeNotifications() {
  if (PQconsumeInput(session_.get()) == 0) Check(nullptr);
  std::vector<std::string> payloads;
  using Notification = std::unique_ptr<PGnotify, decltype(&PQfreemem)>;
  while (const Notification one{PQnotifies(session_.get()), PQfreemem}) {
    if (one->be_pid != PQbackendPID(session_.get()))
      payloads.emplace_back(one->extra);
  }
  return payloads;
}

int PostgresConnection::socket() const { return PQsocket(session_.get()); }

void PostgresConnection::Close::operator()(pg_conn* session) const {
  PQfinish(session);
}

void PostgresConnection::Close::operator()(pg_result* result) const {
  PQclear(result);
}

bool PostgresConnection::Check(const pg_result* result) {
  const ExecStatusType status = PQresultStatus(result);
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK ||
      status == PGRES_SINGLE_TUPLE) {
    return true;
  }
  const auto field = [&](int which, const char* otherwise) {
    const char* const text = PQresultErrorField(result, which);
    return std::string_view{text != nullptr ? text : otherwise};
  };
  const std::string_view code = field(PG_DIAG_SQLSTATE, "");
  const Trouble trouble = TroubleOf(code);
  Fail(
      trouble,
      trouble == Trouble::kLost ? Reason::kInterrupted : ReasonOfSqlState(code),
      field(PG_DIAG_MESSAGE_PRIMARY, PQerrorMessage(session_.get())));
  return false;
}

void PostgresConnection::Fail(Trouble trouble, Reason reason,
                              std::string_view message) {
  lost_ = lost_ || trouble == Trouble::kLost;
  if (!error_.ok()) return;
  trouble_ = trouble;
  error_ = Error(reason, "catalog {}: {}", Quote(name_), OneLine(message));
}

// A commit whose wait for a standby is cancelled succeeds, with a warning
// that has no code of its own.
void PostgresConnection::OnNotice(void* self, const pg_result* notice) {
  auto& connection = *static_cast<PostgresConnection*>(self);
  const char* const severity =
      PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
  if (connection.committing_ && severity != nullptr &&
      std::string_view{severity} == "WARNING") {
    connection.Fail(Trouble::kLost, Reason::kInterrupted,
                    PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
  }
}

}  // namespace tensorkeep
