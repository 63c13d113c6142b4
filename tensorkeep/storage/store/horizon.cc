#include "tensorkeep/storage/store/horizon.h"

#include <algorithm>

#include <map>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/backup_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

// The clock and the uptime are not read at the same moment, nor always on the
// same machine.
constexpr absl::Duration kClockSlack = absl::Seconds(5);

// Nothing measures the time across a reboot, or up to the start of a replica on
// a new machine. This much of it is believed, and more counts as a jump.
constexpr absl::Duration kUnmeasuredSlack = absl::Minutes(5);

// A forward jump of the clock: the lead over the horizon that it has had since
// the horizon was at `since`. A later jump gets a grace period of its own.
struct ClockJump {
  Micros size = 0;
  Micros since = 0;

  static ClockJump Find(Transaction& txn, Micros horizon) {
    const Micros lead = txn.now() - horizon;
    return {
        std::min(lead, GetVariable(txn, Variable::kJumpSize).value_or(lead)),
        GetVariable(txn, Variable::kJumpSince).value_or(horizon)};
  }

  static void Clear(Transaction& txn) {
    ClearVariable(txn, Variable::kJumpSize);
    ClearVariable(txn, Variable::kJumpSince);
  }

  void Save(Transaction& txn) const {
    SetVariable(txn, Variable::kJumpSize, size);
    SetVariable(txn, Variable::kJumpSince, since);
  }
};

}  // namespace

Horizon::Reading Horizon::Measure(Transaction& txn) const {
  const Uptime uptime = uptime_();
  // In one statement, since a write of another lock may change them meanwhile.
  const auto found = VariablesUnder(txn, Variable::kHorizon, kMaxPageSize);
  const std::map<std::string_view, int64_t> values(found.begin(), found.end());
  const auto value = [&](std::string_view name) {
    return values.contains(name) ? std::optional(values.at(name))
                                 : std::nullopt;
  };
  const std::optional<Micros> saved = value(Variable::kHorizon);
  if (!saved) return {txn.now(), uptime};

  std::optional<Reading> start;
  if (value(Variable::kHorizonBoot) == uptime.boot) {
    const Micros micros = value(Variable::kHorizonUptime).value_or(0);
    start = {*saved, {uptime.boot, micros}};
  } else {
    const absl::MutexLock lock(&mutex_);
    start = own_;
  }
  Micros reached = *saved;
  absl::Duration slack = kUnmeasuredSlack;
  if (start) {
    const Micros measured =
        start->time + (uptime.micros - start->uptime.micros);
    // It is lower if another replica has accepted a jump since.
    if (measured >= *saved) {
      reached = measured;
      slack = kClockSlack;
    }
  }
  return {txn.now() <= After(reached, slack) ? txn.now() : reached, uptime};
}

absl::Status Horizon::Advance(Catalog& catalog) {
  const auto advance = [&](Transaction& txn) {
    Reading reading = Measure(txn);
    const ClockJump jump = ClockJump::Find(txn, reading.time);
    ClockJump::Clear(txn);
    if (jump.size > 0 && reading.time >= After(jump.since, grace_)) {
      reading.time += jump.size;
      // The leases of backups go by the horizon, and must not end by its leap.
      ExtendBackups(txn, reading.time - jump.size, jump.size);
    } else if (jump.size > 0) {
      jump.Save(txn);
    }
    SetVariable(txn, Variable::kHorizon, reading.time);
    SetVariable(txn, Variable::kHorizonBoot, reading.uptime.boot);
    SetVariable(txn, Variable::kHorizonUptime, reading.uptime.micros);
    return reading;
  };
  // If the write is lost, the earlier reading is still true.
  TK_ASSIGN_OR_RETURN(
      const Reading reading,
      catalog.Update(Lock::OfUpkeep(), advance, Catalog::Sync::kLazy));
  const absl::MutexLock lock(&mutex_);
  own_ = reading;
  return absl::OkStatus();
}

std::optional<std::string> Horizon::Notice(Transaction& txn) const {
  const ClockJump jump = ClockJump::Find(txn, At(txn));
  if (jump.size <= 0) return std::nullopt;
  // Rounded, so that the text stays the same and is logged once.
  const absl::Duration size =
      absl::Trunc(absl::Microseconds(jump.size) + absl::Milliseconds(500),
                  absl::Seconds(1));
  return fmt::format(
      "the clock jumped forward by {}, or the machine was off for that long. "
      "What ran out because of it is not collected before {}; if the clock is "
      "wrong, put it right by then",
      absl::FormatDuration(size),
      absl::FormatTime("%Y-%m-%dT%H:%MZ",
                       absl::FromUnixMicros(jump.since) + size + grace_,
                       absl::UTCTimeZone()));
}

}  // namespace tensorkeep
